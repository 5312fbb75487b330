"""What is learned about one node or one moment has a scope and an end."""

import pytest

from tests.stories.helpers import buffers
from tests.stories.helpers.scale_up import (
    BOOT,
    EXPENSIVE_SIZE,
    ONE_LOOP,
    ONE_ROUND,
    TEMPLATE_TAG,
    add_taint,
    capacities,
    need_nodes,
    occupy_nodes,
    start,
    targets,
    wait_for_pods,
    write_kinds,
)
from tests.stories.world import IN_BOTH_MODES, minutes
from tests.support.sandbox.manifests import node_affinity

QUICK_SCALE_DOWN = ("--scale-down-unneeded-time=30s", "--scale-down-delay-after-add=0s")
RED = {"team": "red"}


def empty_the_pool(world):
    world.run_until(lambda: not world.azure.vms("main"), within=minutes(5))
    world.run_for(ONE_LOOP)


def relabel(world, name, **labels):
    world.cluster.edit_node(name, lambda node: node["metadata"]["labels"].update(labels))


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


@IN_BOTH_MODES
@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("seen_without", [True, False], ids=["tainted later", "tainted before"])
def test_a_taint_on_a_pools_last_node_does_not_outlive_it(world, seen_without, restart):
    world.pool("main", nodes=1, labels=RED)
    if seen_without:
        start(world, *QUICK_SCALE_DOWN)
    add_taint(world, min(world.cluster.nodes), "example.com/maintenance")
    if not seen_without:
        start(world, *QUICK_SCALE_DOWN)
    empty_the_pool(world)
    if restart:
        world.flush_redis()
        start(world)
        world.run_for(2 * ONE_LOOP)

    need_nodes(world, 2, selector=RED)

    world.run_until(lambda: targets(world), within=1)
    wait_for_pods(world, within=2 * BOOT + ONE_LOOP)
    assert capacities(world) == {"main": 2}


def test_a_taint_that_someone_puts_on_a_pools_only_node_is_not_the_pools(world):
    world.pool("main", nodes=1, min=1)
    start(world)
    add_taint(world, min(world.cluster.nodes), "example.com/maintenance")

    need_nodes(world, 3)

    wait_for_pods(world)
    assert targets(world) == [4]


def test_a_taint_that_a_running_pod_does_not_tolerate_is_not_the_pools(world):
    world.pool("main", nodes=2)
    occupy_nodes(world)
    for name in world.cluster.nodes:
        add_taint(world, name, "example.com/maintenance")
    start(world)

    need_nodes(world, 3)

    wait_for_pods(world)
    assert targets(world) == [5]


@IN_BOTH_MODES
@pytest.mark.parametrize("nodes", [1, 2])
def test_a_taint_on_all_of_a_pools_idle_nodes_is_tested_within_minutes(world, nodes):
    world.pool("main", nodes=nodes, min=nodes)
    for name in world.cluster.nodes:
        add_taint(world, name, "example.com/maintenance")
    start(world)

    need_nodes(world, 3)

    wait_for_pods(world, within=minutes(5) + 2 * BOOT + 2 * ONE_LOOP)
    assert targets(world) == [nodes + 1, nodes + 3]


def test_a_remembered_taint_sends_pods_to_another_pool_without_a_probe(world):
    world.pool("main", nodes=1, taints=["dedicated=red:NoSchedule"])
    world.pool("other", size=EXPENSIVE_SIZE)
    start(world, *QUICK_SCALE_DOWN)
    empty_the_pool(world)

    need_nodes(world, 2)

    wait_for_pods(world)
    assert capacities(world) == {"main": 0, "other": 2}


def test_a_remembered_taint_that_is_true_costs_single_probes(world):
    world.pool("main", nodes=1, taints=["dedicated=red:NoSchedule"])
    start(world, *QUICK_SCALE_DOWN)
    empty_the_pool(world)

    for index in range(3):
        world.cluster.deploy(f"web-{index}", 2, cpu=f"{2000 + index}m")

    world.run_for(minutes(6))
    assert targets(world) == [1]
    assert "taint dedicated" in world.warnings("pool-misfit")[0]


@pytest.mark.parametrize(("is_true", "resizes"), [(False, [1, 3]), (True, [1])])
def test_headroom_too_has_a_remembered_taint_tested(world, is_true, resizes):
    world.pool("main", nodes=1, taints=["dedicated=red:NoSchedule"] * is_true)
    if not is_true:
        add_taint(world, min(world.cluster.nodes), "example.com/maintenance")
    start(world, *QUICK_SCALE_DOWN)
    empty_the_pool(world)

    start(world, "--headroom=3 x cpu=3")

    world.run_for(minutes(6))
    assert targets(world) == resizes
    assert bool(world.warnings("headroom-short")) == is_true


@pytest.mark.parametrize(("tag_is_true", "resizes"), [(True, [2, 4]), (False, [2])])
def test_headroom_tests_a_promised_label_that_the_live_nodes_lack(world, tag_is_true, resizes):
    tags = {TEMPLATE_TAG + "label_team": "red"}
    world.pool("main", nodes=1, labels=RED if tag_is_true else {}, tags=tags)
    world.cluster.edit_node(
        min(world.cluster.nodes), lambda node: node["metadata"]["labels"].pop("team", None)
    )
    occupy_nodes(world)
    world.cluster.apply(buffers.pod_template("red", cpu="3", selector=RED))
    world.cluster.apply(buffers.buffer("spare", "red", replicas=3))

    start(world, *buffers.BOTH)

    world.run_for(minutes(11))
    assert targets(world) == resizes
    assert [reserve.held for reserve in world.report.reserves] == [3 * tag_is_true]


def test_a_label_that_someone_took_off_the_last_node_does_not_outrank_its_tag(world):
    world.pool("main", nodes=1, labels=RED, tags={TEMPLATE_TAG + "label_team": "red"})
    world.cluster.edit_node(min(world.cluster.nodes), lambda n: n["metadata"]["labels"].pop("team"))
    start(world, *QUICK_SCALE_DOWN)
    empty_the_pool(world)

    need_nodes(world, 3, selector=RED)

    wait_for_pods(world)
    assert targets(world) == [3]


@pytest.mark.parametrize("ran_for", [minutes(4), minutes(40)])
def test_a_queue_that_held_one_job_back_does_not_hold_the_next(world, ran_for):
    def refuses(pod, node):
        running = [each for each in world.cluster.pods.values() if "nodeName" in each["spec"]]
        return any(app_of(each) == app_of(pod) == "first" for each in running)

    world.pool("main")
    world.publishes = False
    world.cluster.refuse_to_schedule(refuses)
    start(world, *QUICK_SCALE_DOWN)
    need_nodes(world, 5, "first")
    world.run_for(ran_for)
    assert world.warnings("pool-misfit")
    world.cluster.scale("first", 0)
    empty_the_pool(world)
    world.run_for(minutes(5))

    need_nodes(world, 2, "second")

    wait_for_pods(world, within=BOOT + 1)


def test_a_job_that_is_held_back_does_not_make_another_wait_for_its_next_probe(world):
    world.pool("main")
    world.publishes = False
    world.cluster.refuse_to_schedule(lambda pod, node: app_of(pod) == "held")
    start(world, *QUICK_SCALE_DOWN)
    need_nodes(world, 1, "held")
    world.run_until(lambda: len(targets(world)) == 4, within=minutes(50))
    world.run_for(minutes(15))

    need_nodes(world, 1, "other")

    wait_for_pods(world, 1, app="other")


def test_a_change_to_the_daemon_sets_makes_a_probe_due(world):
    world.pool("main")
    world.cluster.add_daemon_set("logs")
    world.cluster.enlarge_pods("logs", cpu="1")
    start(world)
    need_nodes(world, 1)
    world.run_until(lambda: world.warnings("pool-misfit"), within=BOOT + 1)
    world.azure.delete_by_hand("main")
    world.run_for(minutes(1) + ONE_LOOP)
    # The judge cannot know that the cause has gone.
    world.azure.purchase_judge.first_interval = 0

    world.cluster.add_daemon_set("logs", selector={"no": "where"})

    wait_for_pods(world, within=BOOT + ONE_LOOP)


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize(("seen_without", "wait"), [(True, 0), (False, minutes(5) + BOOT)])
def test_a_label_on_one_node_is_not_the_pools(world, which, seen_without, wait):
    world.pool("main", nodes=3)
    occupy_nodes(world)
    if seen_without:
        start(world)
    relabel(world, sorted(world.cluster.nodes)[which], quarantine="true")
    if not seen_without:
        start(world)

    need_nodes(world, 2, affinity=node_affinity("quarantine", "true", operator="NotIn"))

    wait_for_pods(world, within=wait + ONE_ROUND)
    assert capacities(world) == {"main": 5}


def test_a_label_that_was_changed_on_a_pools_last_node_is_tested(world):
    world.pool("main", nodes=1, labels=RED)
    start(world, *QUICK_SCALE_DOWN)
    relabel(world, min(world.cluster.nodes), team="retired")
    empty_the_pool(world)

    need_nodes(world, 2, selector=RED)

    wait_for_pods(world, within=2 * BOOT + ONE_LOOP)
    assert targets(world) == [1, 2]


def test_a_refusal_on_an_old_node_does_not_bar_new_ones(world):
    world.pool("main", nodes=1, min=1)
    world.pool("other", size=EXPENSIVE_SIZE)
    [old] = world.cluster.nodes
    world.cluster.refuse_to_schedule(
        lambda pod, node: app_of(pod) == "web" and node["metadata"]["name"] == old
    )
    start(world)
    world.run_for(ONE_LOOP)

    need_nodes(world, 1)

    wait_for_pods(world, within=minutes(1) + ONE_ROUND)
    assert capacities(world) == {"main": 2, "other": 0}


@pytest.mark.parametrize("stock_out", [False, True])
def test_a_gang_of_four_with_room_for_three_gets_one_node(world, stock_out):
    def too_few_nodes():
        return sum(not node["spec"].get("taints") for node in world.cluster.nodes.values()) < 4

    world.pool("main", nodes=3)
    if not stock_out:
        world.pool("other", size=EXPENSIVE_SIZE)
    world.cluster.refuse_to_schedule(lambda pod, node: app_of(pod) == "web" and too_few_nodes())
    start(world, "--max-bulk-soft-taint-count=0")
    world.run_for(ONE_LOOP)
    if stock_out:
        world.azure.stock_out("main", "AllocationFailed", sync=True)

    need_nodes(world, 4)
    world.run_for(minutes(1))
    world.azure.heal()

    wait_for_pods(world, within=minutes(8))
    assert sum(capacities(world).values()) == 4
    assert not world.cluster.events("PoolMisfit")


@pytest.mark.parametrize("limit", ["maximum", "quota"])
def test_stopped_spot_vms_that_will_not_start_are_deleted_and_replaced(world, limit):
    world.pool("main", nodes=10, max=10 if limit == "maximum" else 20, spot=True)
    world.azure.set_quota("lowPriorityCores", 40 if limit == "quota" else 80)
    occupy_nodes(world)
    start(world)
    stopped = {vm.vm_id for vm in world.azure.deallocate_by_hand("main", 4)}
    world.azure.fail_starts("main")
    world.run_until(world.cluster.pending, within=minutes(6))

    wait_for_pods(world, within=minutes(8 if limit == "maximum" else 11))

    assert stopped.isdisjoint(vm.vm_id for vm in world.azure.vms("main"))
    assert capacities(world) == {"main": 10}
    assert write_kinds(world).count("start") == 1


def test_a_warm_vm_that_failed_to_start_in_a_stock_out_is_kept_and_tried_again(world):
    world.pool("main", nodes=1)
    start(world, "--warm-pool=main:1", *QUICK_SCALE_DOWN)
    world.run_until(lambda: world.azure.vms("main")[0].power == "deallocated", within=minutes(4))
    world.run_for(minutes(1))
    world.azure.stock_out("main")
    need_nodes(world, 1)
    world.run_until(lambda: world.pool_report("main").scale_up_hold, within=minutes(2))
    world.cluster.scale("web", 0)
    world.azure.heal()
    world.run_for(minutes(11))

    world.cluster.scale("web", 1)

    wait_for_pods(world)
    assert write_kinds(world) == ["deallocate", "start", "start"]
