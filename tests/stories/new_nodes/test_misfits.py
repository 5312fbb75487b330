"""Nodes that their pods do not use cost one round in that pool, whatever the cause."""

from itertools import pairwise

import pytest

from scaler.sandbox.azure import Startup, Timing
from tests.stories.helpers.asking import explain
from tests.stories.helpers.scale_up import (
    BOOT,
    EXPENSIVE_SIZE,
    ONE_LOOP,
    ONE_ROUND,
    TEMPLATE_TAG,
    assert_waiting,
    capacities,
    need_nodes,
    start,
    targets,
    wait_for_pods,
)
from tests.stories.world import IN_BOTH_MODES, hours, minutes

LARGER = "Standard_D8s_v5"
QUICK_STARTUP = "--max-node-startup-time=2m"


def vms_bought(world, pool):
    """How many each resize added."""
    resizes = (op for op in world.history if (op.kind, op.pool) == ("resize", pool))
    return [op.intent.add for op in resizes if op.sent_at]


def in_main(node):
    return node["metadata"]["name"].startswith("main")


def enlarge_a_daemon_set(world):
    world.cluster.add_daemon_set("logs", cpu="10m", tolerations=[{"operator": "Exists"}])
    world.cluster.enlarge_pods("logs", cpu="1")


def add_a_static_pod_to_each_node(world):
    def add(old, new):
        if new and not old and in_main(new):
            name = new["metadata"]["name"]
            mirror = {"kubernetes.io/config.mirror": "1"}
            world.cluster.add_pod(f"proxy-{name}", name, cpu="1", annotations=mirror)

    world.cluster.listen("nodes", add)


CAUSES = {
    "an enlarged DaemonSet": (enlarge_a_daemon_set, "DaemonSet kube-system/logs"),
    "a static pod": (add_a_static_pod_to_each_node, "of cpu, not 3"),
    "a taint that stays": (
        lambda world: world.cluster.add_startup_taint("main", "example.com/cni", seconds=hours(99)),
        "taint example.com/cni",
    ),
    "no cloud provider": (
        lambda world: world.azure.delay_startup("main", Startup.CLOUD_PROVIDER),
        "uninitialized",
    ),
    "a scheduler plug-in": (
        lambda world: world.cluster.refuse_to_schedule(lambda pod, node: in_main(node)),
        "default-scheduler does not use it",
    ),
}
any_cause = pytest.mark.parametrize(("cause", "words"), CAUSES.values(), ids=CAUSES)


@IN_BOTH_MODES
def test_a_daemon_set_that_admission_enlarges_costs_one_vm(world):
    world.pool("main", max=20)
    world.pool("large", size=LARGER)
    enlarge_a_daemon_set(world)
    start(world)

    need_nodes(world, 1)

    wait_for_pods(world, within=2 * BOOT + ONE_LOOP)
    assert capacities(world) == {"main": 1, "large": 1}
    assert "request to 1" in world.event_messages("PoolMisfit")[0]


def test_an_enlarged_daemon_set_on_another_pools_node_costs_nothing(world):
    enlarge_a_daemon_set(world)
    world.pool("system", nodes=1, min=1, max=1)
    world.pool("main")
    world.pool("large", size=LARGER)
    start(world)

    need_nodes(world, 1)

    wait_for_pods(world)
    assert capacities(world) == {"system": 1, "main": 0, "large": 1}


@any_cause
def test_after_one_round_comes_another_pool_and_a_warning(world, cause, words):
    world.pool("main", timing=Timing(stagger=10))
    world.pool("large", size="Standard_E8s_v5", tags={"vmss-scaler_price-per-hour": "9"})
    cause(world)
    start(world, QUICK_STARTUP)

    need_nodes(world, 4)

    wait_for_pods(world, within=minutes(10))
    assert targets(world, "main") == [4]
    assert targets(world, "large")[-1] == 2
    assert words in world.warnings("pool-misfit")[0]


@any_cause
@pytest.mark.slow
def test_with_no_other_pool_come_probes_of_one_node_at_growing_intervals(world, cause, words):
    world.pool("main")
    cause(world)
    world.publishes = False
    timers = ("--scale-down-unneeded-time=30s", "--scale-down-delay-after-add=0s")
    start(world, QUICK_STARTUP, "--initial-node-group-backoff-duration=3m", *timers)
    need_nodes(world, 3)

    world.run_until(lambda: len(vms_bought(world, "main")) == 4, within=minutes(45))

    assert vms_bought(world, "main") == [3, 1, 1, 1]
    first, second, third = (b.time - a.time for a, b in pairwise(world.calls("resize")))
    assert minutes(3) < first < second < third
    assert first < minutes(10)
    assert third - second == pytest.approx(minutes(6), abs=30)
    assert words in world.warnings("pool-misfit")[0]


def test_a_probe_that_works_ends_the_misfit_and_the_rest_is_bought(world):
    world.pool("main")
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP)
    need_nodes(world, 4)
    world.run_until(lambda: world.warnings("pool-misfit"), within=minutes(5))
    world.run_for(ONE_LOOP)
    assert_waiting(world, 4, "uninitialized", "except by one node from")
    pod = world.cluster.pending()[0]["metadata"]["name"]
    assert explain(world, "pod", f"default/{pod}").code == "PoolMisfit"

    world.azure.heal()

    wait_for_pods(world, within=minutes(5) + 2 * BOOT)
    assert targets(world) == [4, 5, 8]
    assert not world.warnings("pool-misfit")


@pytest.mark.modes("aks")
def test_a_probe_that_waits_behind_our_own_stuck_delete_has_it_aborted(world):
    world.pool("main")
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP, "--scale-down-unneeded-time=10s", "--scale-down-delay-after-add=0s")
    need_nodes(world, 1)
    world.run_until(lambda: world.warnings("pool-misfit"), within=minutes(5))
    world.azure.heal()
    world.azure.hang_deletes("main")

    wait_for_pods(world, within=minutes(10))

    assert len(world.calls("abort")) == 1


@pytest.mark.parametrize("rule", ["main:3 x cpu=3", "3 x cpu=3"])
@pytest.mark.slow
def test_headroom_too_costs_one_round_and_then_probes(world, rule):
    world.pool("main")
    world.publishes = False
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP, f"--headroom={rule}")

    world.run_for(minutes(20))
    assert vms_bought(world, "main") == [3, 1]
    assert "uninitialized" in world.warnings("headroom-short")[0]

    world.azure.heal()
    world.run_until(lambda: world.report.reserves[0].held == 3, within=minutes(10))
    assert vms_bought(world, "main") == [3, 1, 1, 2]


def test_headroom_is_probed_for_even_while_an_older_node_holds_part_of_it(world):
    world.pool("main", nodes=1)
    world.publishes = False
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP, "--headroom=main:2 x cpu=3")
    world.run_until(lambda: world.warnings("headroom-short"), within=minutes(6))

    world.azure.heal()
    world.run_until(lambda: world.report.reserves[0].held == 2, within=minutes(10))
    assert vms_bought(world, "main") == [1, 1]


@pytest.mark.parametrize("at", [60, BOOT + 30, minutes(5)])
def test_a_restart_and_a_flush_cost_no_second_round(world, at):
    world.pool("main")
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP)
    need_nodes(world, 3)
    world.run_for(at)

    world.kill_planner()
    world.flush_redis()
    world.run_for(minutes(2))
    start(world, QUICK_STARTUP)

    world.run_for(minutes(8) - at - minutes(2))
    assert targets(world) == [3]


def test_one_bad_node_among_good_ones_is_replaced_and_bars_nothing(world):
    world.pool("main", timing=Timing(stagger=10))
    world.azure.delay_startup("main", Startup.CLOUD_PROVIDER)
    start(world, QUICK_STARTUP)
    need_nodes(world, 3)
    world.run_until(lambda: len(world.cluster.nodes) == 3, within=BOOT)
    world.azure.heal()

    wait_for_pods(world, within=minutes(3) + BOOT)

    assert targets(world) == [3, 4]
    assert not world.cluster.events("PoolMisfit")


def test_a_pod_that_other_pods_crowd_out_once_is_bought_for_again_at_once(world):
    world.pool("main")
    start(world)
    need_nodes(world, 1)
    world.run_until(lambda: world.cluster.nodes, within=BOOT)
    world.run_for(2)
    world.cluster.add_pod("later", min(world.cluster.nodes), cpu="1")

    wait_for_pods(world, within=ONE_ROUND)

    assert targets(world) == [1, 2]
    assert not world.cluster.events("PoolMisfit")


def test_a_pod_that_something_puts_on_every_new_node_is_not_outrun(world):
    def add(old, new):
        if new and not old:
            name = new["metadata"]["name"]
            world.cluster.add_pod(f"cache-{name}", name, cpu="1")

    world.pool("main")
    world.cluster.listen("nodes", add)
    start(world)
    need_nodes(world, 1)

    world.run_for(minutes(8))

    assert targets(world) == [1, 2]
    assert "took the room" in world.warnings("pool-misfit")[0]


def test_classes_that_the_scheduler_refuses_share_one_probe(world):
    world.pool("main", max=30)
    world.publishes = False
    world.cluster.refuse_to_schedule(lambda pod, node: True)
    start(world)
    for index in range(4):
        world.cluster.add_pod(f"class-{index}", cpu="3", memory=f"{index + 1}Gi")

    world.run_for(minutes(15))

    assert vms_bought(world, "main") == [4, 1]


def test_a_pod_refused_on_an_old_node_and_on_a_new_one_rules_out_the_pool(world):
    world.pool("main", nodes=1)
    world.publishes = False
    world.cluster.refuse_to_schedule(lambda pod, node: True)
    start(world)
    world.cluster.add_pod("first", cpu="3")
    world.cluster.add_pod("second", cpu="3")
    world.run_for(BOOT + 30)
    # Only the first pod has then had room for a minute, and that is planned on the old node.
    world.cluster.delete_pod("second")
    world.cluster.add_pod("third", cpu="3")

    world.run_for(minutes(4))

    assert vms_bought(world, "main") == [1]


def test_pods_that_time_out_and_are_created_again_cost_no_new_round(world):
    world.pool("main")
    world.publishes = False
    world.cluster.refuse_to_schedule(lambda pod, node: True)
    start(world)

    for index in range(20):
        world.cluster.add_pod(f"ci-{index}", cpu="3")
        if index >= 5:
            world.cluster.delete_pod(f"ci-{index - 5}")
        world.run_for(minutes(2))

    assert set(vms_bought(world, "main")) == {1}
    assert len(vms_bought(world, "main")) <= 7
    assert world.warnings("pool-misfit")


def test_large_pods_beside_a_stream_of_urgent_ones_are_bought_for_without_delay(world):
    world.pool("main", zones=[1, 2, 3])
    world.publishes = False
    start(world)
    reasons = set()
    world.after_pass = lambda _, result: reasons.update(
        w.explanation for w in result.report.waiting
    )

    for index in range(48):
        if index % 8 == 0:
            world.cluster.add_pod(f"db-{index}", cpu="3")
        world.cluster.add_pod(f"small-{index}", cpu="1", priority=10)
        world.run_for(10)

    ordered = "pool main is to scale up, and Azure has not accepted the order yet"
    assert reasons == {ordered, "their nodes are on the way in pool main"}


def test_nodes_that_never_become_ready_cost_one_round(world):
    world.pool("main", timing=Timing(ready=hours(9)))
    world.pool("other", size=EXPENSIVE_SIZE)
    start(world, QUICK_STARTUP)

    need_nodes(world, 2)

    wait_for_pods(world, within=minutes(7))
    assert capacities(world) == {"main": 2, "other": 2}


def test_a_wrong_tag_is_not_bought_again_each_time_that_its_node_has_gone(world):
    world.pool("main", tags={TEMPLATE_TAG + "label_team": "red"})
    world.publishes = False
    start(world, QUICK_STARTUP, "--scale-down-unneeded-time=10s", "--scale-down-delay-after-add=0s")
    need_nodes(world, 3, selector={"team": "red"})

    world.run_for(minutes(20))

    assert vms_bought(world, "main") == [3, 1]
    assert "lacks the label team" in world.warnings("pool-misfit")[0]
