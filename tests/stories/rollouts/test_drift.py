"""`--replace-drifted`: what counts as drift, and what must not."""

import pytest

from scaler.model.marks import CANDIDATE_TAINT
from scaler.sandbox.azure import Switches
from tests.stories.helpers import asking
from tests.stories.helpers.rollouts import (
    DRIFT,
    LABEL_TAG,
    NEW_IMAGE,
    TAINT_TAG,
    busy_pool,
    drains,
    outdate,
    rollout,
    wait_for_state,
    wait_until_replaced,
    watch_purchases,
    watch_unschedulable,
)
from tests.stories.helpers.scale_down import put, vm_names
from tests.stories.helpers.scale_up import need_nodes
from tests.stories.world import IN_BOTH_MODES, hours, minutes


@IN_BOTH_MODES
def test_fifty_nodes_are_replaced_with_no_pod_pending_and_each_pod_moved_once(world):
    old = busy_pool(world, 50)
    bought, refused = watch_purchases(world), watch_unschedulable(world)
    outdate(world)
    world.start(DRIFT, "--max-drain-parallelism=10", "--max-bulk-soft-taint-count=50")

    wait_until_replaced(world, old, within=minutes(30))

    assert not refused
    assert len(world.cluster.evictions) == len(world.cluster.running("web")) == 100
    assert len(bought) == len(vm_names(world)) == 50
    assert [op.intent.add for op in world.history if op.kind == "resize"] == [1, 49]
    assert {drain.replaced_for for drain in drains(world)} == {"drift"}
    assert not world.tainted(CANDIDATE_TAINT)
    assert world.metric('replaced_nodes_total{reason="drift"}') == 50


@IN_BOTH_MODES
def test_a_rollout_ends_whatever_azure_answers(any_world):
    world = any_world
    old = busy_pool(world, 2, min=2)
    bought = watch_purchases(world)
    outdate(world)
    world.start(DRIFT)

    wait_until_replaced(world, old)
    world.run_for(minutes(2))

    assert len(bought) == 2 and len(world.cluster.evictions) == 4
    assert rollout(world) is None


@pytest.mark.parametrize("flexible", [False, True])
def test_custom_data_is_drift_although_azure_never_shows_it(world, flexible):
    old = busy_pool(world, 1, flexible=flexible)
    world.start(DRIFT)
    world.run_for(30)

    world.azure.change_model("main", custom_data="new")

    wait_until_replaced(world, old)


def test_resizes_and_other_tags_are_no_drift(world):
    busy_pool(world, 1)
    world.start(DRIFT)
    world.azure.set_tags("main", {"cost-centre": "7"})
    need_nodes(world, 1, "more")

    world.run_for(minutes(4))

    assert rollout(world) is None and not world.cluster.evictions


def test_if_azure_takes_every_write_for_a_new_model_the_rollout_still_ends(make_world):
    world = make_world(switches=Switches(any_write_renews_model=True))
    old = busy_pool(world, 3)
    bought = watch_purchases(world)
    world.start(DRIFT)
    world.run_for(5)

    world.azure.set_tags("main", {"cost-centre": "7"})
    wait_until_replaced(world, old)
    world.start(DRIFT)
    world.run_for(minutes(5))

    assert len(bought) == 3
    assert "latest model" in world.warnings("drift-remains")[0]


@pytest.mark.modes("aks")
def test_images_stay_the_job_of_aks(world):
    busy_pool(world, 1)
    world.azure.change_model("main", image_version=NEW_IMAGE)
    world.start(DRIFT)
    world.run_for(60)
    assert rollout(world) is None and not world.azure.writes()


def test_vms_that_azure_upgrades_itself_are_left_to_it(world):
    busy_pool(world, 1, policies={"upgradePolicy": {"mode": "Rolling"}})
    outdate(world)
    world.start(DRIFT)
    world.run_for(60)
    assert rollout(world) is None and not world.azure.writes()


def test_the_tag_overrides_the_flag_and_an_upgrade_by_hand_ends_the_rollout(world):
    busy_pool(world, 1, max=1, tags={"VMSS-Scaler_Replace-Drifted": " True"})
    outdate(world)
    world.start()
    wait_for_state(world, "waiting")

    world.azure.upgrade_by_hand("main")

    world.run_until(lambda: rollout(world) is None, within=minutes(11))


@pytest.mark.parametrize(("size", "nodes"), [("Standard_D2s_v5", 6), ("Standard_D8s_v5", 2)])
def test_after_a_change_of_size_the_pods_decide_how_many_nodes_are_bought(world, size, nodes):
    old = busy_pool(world, 3)
    bought, refused = watch_purchases(world), watch_unschedulable(world)
    world.azure.change_model("main", size=size)
    world.start(DRIFT)

    wait_until_replaced(world, old)

    assert len(bought) == nodes and len(world.cluster.evictions) == 6 and not refused


@pytest.mark.parametrize(
    ("model", "tags", "words"),
    [
        ({"size": "Standard_D2s_v5"}, {}, "Insufficient cpu"),
        ({"taints": ["gpu=yes:NoSchedule"]}, {TAINT_TAG + "gpu": "yes:NoSchedule"}, "taint"),
        ({"labels": {}}, {LABEL_TAG + "tier": None}, "selector"),
    ],
)
def test_nothing_is_bought_for_pods_that_the_changed_pool_would_not_take(world, model, tags, words):
    tier, tagged = {"tier": "a"}, {LABEL_TAG + "tier": "a"}
    [old] = busy_pool(world, 1, pods=1, cpu="3", pod={"selector": tier}, labels=tier, tags=tagged)
    world.start(DRIFT)
    world.run_for(5)

    world.azure.change_model("main", **model)
    world.azure.set_tags("main", tags)

    wait_for_state(world, "waiting")
    answer = asking.explain(world, "node", old)
    assert answer.code == "NoPlaceToMovePods" and words in answer.answer
    assert not world.azure.writes()


def test_an_empty_node_says_that_its_headroom_would_not_fit_on_the_changed_pool(world):
    world.pool("main", nodes=1)
    world.start(DRIFT, "--headroom=main:1 x cpu=3")
    world.run_for(5)

    world.azure.change_model("main", size="Standard_D2s_v5")

    wait_for_state(world, "waiting")
    assert rollout(world).message.endswith(
        "its headroom would not fit on new nodes of pool main (Insufficient cpu)"
    )
    assert not world.azure.writes()


def test_a_node_with_headroom_names_the_kind_that_would_not_fit(world):
    world.pool("main", nodes=2)
    fits_a_new_node, does_not = "cpu=1800m,memory=5Gi", "cpu=100m,memory=9Gi"
    world.start(DRIFT, f"--headroom=main:1 x {fits_a_new_node}", f"--headroom=main:1 x {does_not}")
    world.run_for(5)

    world.azure.change_model("main", size="Standard_D2s_v5")

    wait_for_state(world, "waiting", within=minutes(20))
    world.run_for(minutes(1))
    held = [node.hold.message for node in rollout(world).nodes]
    assert held and all(message.endswith("(Insufficient memory)") for message in held)


@IN_BOTH_MODES
def test_changed_template_tags_are_rolled_out(world):
    old = busy_pool(world, 2, labels={"tier": "a"}, tags={LABEL_TAG + "tier": "a"})
    world.azure.change_model("main", labels={"tier": "b"})
    world.azure.set_tags("main", {LABEL_TAG + "tier": "b"})
    world.start(DRIFT)

    wait_until_replaced(world, old)

    assert {node["metadata"]["labels"]["tier"] for node in world.cluster.nodes.values()} == {"b"}


def test_a_tag_that_new_nodes_do_not_match_either_costs_one_vm(world):
    old = busy_pool(world, 2, tags={LABEL_TAG + "tier": "b"})
    bought, flags = watch_purchases(world), (DRIFT, "--max-node-startup-time=3m")
    world.pass_gap = 30
    world.start(*flags)

    world.run_until(lambda: bought and vm_names(world) == old, within=hours(1))
    world.start(*flags)
    world.run_for(minutes(15))

    assert len(bought) == 1 and not world.cluster.evictions
    assert "lacks the label tier=b" in world.warnings("drift-remains")[0]


def test_a_dry_run_and_a_plan_say_what_would_be_replaced(world):
    old = busy_pool(world, 2)
    outdate(world)
    world.start(DRIFT, "--dry-run")
    world.run_for(30)

    [shown] = asking.status(world).rollouts
    [planned] = asking.plan(world).outdated

    assert shown.message == f"would replace {old[0]} with 1 of pool main"
    assert [node.name for node in shown.nodes] == list(planned.nodes) == old
    assert not world.azure.writes()


def test_a_resize_that_azure_takes_for_a_new_model_starts_no_rollout(make_world):
    world = make_world(switches=Switches(any_write_renews_model=True))
    busy_pool(world, 1)
    world.start(DRIFT)
    need_nodes(world, 1, "more")

    world.run_for(minutes(3))

    assert rollout(world) is None and len(world.calls("resize")) == 1


def test_pods_of_mixed_sizes_on_full_nodes_move_once_too(world):
    old = busy_pool(world, 8, pods=1, cpu="2")
    put(world, "medium", *old[::2], cpu="1", grace=1)
    put(world, "small", *old * 3, *old[1::2] * 5, cpu="200m", grace=1)
    bought, refused = watch_purchases(world), watch_unschedulable(world)
    outdate(world)
    world.start(DRIFT, "--max-drain-parallelism=3")

    wait_until_replaced(world, old)

    assert len(world.cluster.evictions) == len(world.cluster.pods)
    assert not refused
    assert len(bought) <= 9, "drains side by side may scatter pods, which costs a spare node"
