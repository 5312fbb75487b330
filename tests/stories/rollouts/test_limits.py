"""Whatever holds scale-up or scale-down back holds a rollout too, and the status says so."""

import pytest

from scaler.model.marks import CANDIDATE_TAINT, DO_NOT_DISRUPT
from scaler.model.pauses import PAUSE_CONFIG_MAP
from tests.stories.helpers import asking
from tests.stories.helpers.consolidation import CONSOLIDATE, oversized, sizes
from tests.stories.helpers.reserves import powers, window
from tests.stories.helpers.rollouts import (
    DRIFT,
    busy_pool,
    outdate,
    request,
    rollout,
    wait_for_state,
    wait_until_replaced,
    watch_purchases,
    watch_unschedulable,
)
from tests.stories.helpers.scale_down import PINNED, QUICK, annotate, put, vm_names
from tests.stories.helpers.scale_up import add_config_map, need_nodes
from tests.stories.world import IN_BOTH_MODES, minutes

OBSTACLES = {
    "pool-maximum": lambda world: world.set_bounds("main", max=2),
    "quota": lambda world: world.azure.set_quota("cores", 8),
    "subnet": lambda world: world.azure.set_subnet("nodes", free=0),
    "Paused": lambda world: add_config_map(world, PAUSE_CONFIG_MAP, {"pool.main": "{}"}),
    "NotEnoughPdb": lambda world: world.cluster.add_budget("web", app="web", max_unavailable=0),
}


@pytest.mark.parametrize("code", OBSTACLES)
def test_the_status_names_what_blocks_a_rollout(world, code):
    busy_pool(world, 2)
    outdate(world)
    OBSTACLES[code](world)
    world.start(DRIFT)
    world.run_for(30)

    [shown] = asking.status(world).rollouts

    assert (shown.state, shown.left, shown.blocked_by.code) == ("waiting", 2, code)
    assert asking.explain(world, "pool", "main").remedy
    assert not world.azure.writes() and not world.tainted(CANDIDATE_TAINT)


@IN_BOTH_MODES
def test_room_for_one_more_node_is_enough(world):
    old = busy_pool(world, 3, min=3, max=4)
    refused = watch_unschedulable(world)
    outdate(world)
    world.start(DRIFT)

    wait_until_replaced(world, old)

    assert len(world.cluster.evictions) == 6 and not refused


def test_disruption_limits_and_their_windows_hold(world):
    old = busy_pool(world, 4)
    outdate(world)
    ban = f"--disruption-limit=0 during {window(world, after=0, lasting=5)}"
    world.start(DRIFT, ban, "--disruption-limit=1", "--max-drain-parallelism=5")
    world.run_for(minutes(3))
    assert rollout(world).hold.code == "DisruptionLimit" and not world.azure.writes()
    leaving = []
    world.after_pass = lambda *_: leaving.append(len(world.tainted()))

    wait_until_replaced(world, old)

    assert max(leaving) == 1


def test_nodes_that_must_stay_hold_up_neither_the_others_nor_consolidation(world):
    pinned, protected, *others = busy_pool(
        world, 4, pod={"selector": {"a": "b"}}, labels={"a": "b"}
    )
    put(world, "pinned", pinned, annotations=PINNED, cpu="10m")
    annotate(world, protected, DO_NOT_DISRUPT)
    oversized(world)
    outdate(world)
    world.start(DRIFT, *CONSOLIDATE)

    wait_until_replaced(world, others)
    world.run_until(lambda: "large" not in sizes(world), within=minutes(10))

    assert {node.name: node.hold.code for node in rollout(world).nodes} == {
        pinned: "NotSafeToEvictAnnotation",
        protected: "DoNotDisrupt",
    }


def test_pending_pods_get_the_last_quota(world):
    busy_pool(world, 1)
    world.azure.set_quota("cores", 8)
    outdate(world)
    need_nodes(world, 1, "urgent")
    world.start(DRIFT)

    world.run_until(world.all_pods_running, within=minutes(3))

    assert len(vm_names(world)) == 2 and not world.cluster.evictions


def test_empty_nodes_are_replaced_only_as_far_as_the_minimum_needs_them(world):
    busy_pool(world, 4, pods=0, min=2)
    old, bought, ready = vm_names(world), watch_purchases(world), []
    world.cluster.listen("nodes", lambda *_: ready.append(len(world.cluster.nodes)))
    outdate(world)
    world.start(DRIFT)

    wait_until_replaced(world, old)

    assert len(bought) == len(vm_names(world)) == min(ready) == 2


def test_an_outdated_warm_vm_is_deleted_and_never_started(world):
    old = busy_pool(world, 2, pods=0)
    put(world, "web", old[0], cpu="3", grace=1)
    world.start(DRIFT, "--warm-pool=main:1", *QUICK)
    world.run_until(lambda: "deallocated" in powers(world), within=minutes(5))

    outdate(world)
    wait_for_state(world, "canary")
    need_nodes(world, 1, "more")

    wait_until_replaced(world, old)
    assert not world.calls("start")


def test_a_warm_vm_counts_as_the_new_node_for_longer_than_it_may_take_to_start(world):
    old, warm = busy_pool(world, 2, pods=0)
    put(world, "web", old, cpu="3", grace=1)
    world.start("--warm-pool=main:1", "--max-node-provision-time=90s", *QUICK)
    world.run_until(lambda: "deallocated" in powers(world), within=minutes(5))

    request(world, f"node.{old}")

    world.run_until(lambda: old not in vm_names(world), within=minutes(5))
    assert vm_names(world) == [warm]
    assert (len(world.calls("start")), len(world.calls("resize"))) == (1, 0)


def test_pods_with_zonal_disks_get_a_node_in_their_zone(world):
    old = busy_pool(world, 3, pods=0, zones=[1, 2, 3])
    for vm in world.azure.vms("main"):
        world.cluster.add_volume(f"data{vm.zone}", f"{world.azure.location}-{vm.zone}")
        put(world, f"db{vm.zone}", vm.name, cpu="3", grace=1, claims=[f"data{vm.zone}"])
    bought, refused = watch_purchases(world), watch_unschedulable(world)
    outdate(world)
    world.start(DRIFT)

    wait_until_replaced(world, old, within=minutes(40))

    assert len(world.cluster.evictions) == 3 and not refused and len(bought) <= 5
