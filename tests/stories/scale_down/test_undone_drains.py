"""A drain that evicted and was undone rests, and holds up no other node."""

from itertools import pairwise

import pytest

from scaler.model.marks import SCALE_DOWN_DISABLED
from tests.stories.helpers.scale_down import (
    QUICK,
    annotate,
    deleted_ids,
    marks,
    pool_with_anchor,
    put,
    verdict,
    vm_names,
)
from tests.stories.world import IN_BOTH_MODES, minutes

A_TRY = minutes(2)
"""The unneeded time of these stories, the drain, and the wait for a successor."""


def tie(world, app, *nodes):
    """A rule that the planner knows nothing of keeps each of these pods on its node."""
    put(world, app, *nodes, grace=1)

    def refuses(pod, to):
        name = to["metadata"]["name"]
        taken = any(
            each["metadata"]["labels"]["app"] == app for each in world.cluster.pods_on(name)
        )
        return pod["metadata"]["labels"]["app"] == app and (name not in nodes or taken)

    world.cluster.refuse_to_schedule(refuses)


def evictions_of(world, app):
    return [each for each in world.cluster.evictions if each.pod.startswith(app)]


def assert_rests(evictions, *rests):
    gaps = [later.time - earlier.time for earlier, later in pairwise(evictions)]
    assert len(gaps) == len(rests)
    assert all(0 < gap - minutes(rest) < A_TRY for gap, rest in zip(gaps, rests, strict=True)), gaps


@IN_BOTH_MODES
def test_a_successor_that_stays_pending_gets_the_node_back(world):
    _, node = pool_with_anchor(world)
    tie(world, "picky", node)
    world.start(*QUICK)
    world.run_until(lambda: world.cluster.evictions, within=minutes(1))

    world.run_until(lambda: not marks(world, node), within=45)
    world.run_for(5)

    assert [pod["spec"]["nodeName"] for pod in world.cluster.running("picky")] == [node]
    assert verdict(world, node) == "RecentlyUnremovable"
    assert "is pending" in world.report.verdicts[node].message
    assert "is pending" in world.event_messages("ClusterAutoscalerCleanup")[0]
    assert world.pool_report("main").scale_down_hold is None
    assert not world.azure.writes()


def test_a_drain_that_was_undone_without_redis_does_not_go_on_when_redis_is_back(world):
    _, node = pool_with_anchor(world)
    put(world, "slow", node, grace=120)
    world.start(*QUICK)
    world.run_until(lambda: world.cluster.evictions, within=minutes(1))
    world.run_for(10)
    world.redis_down = True
    world.run_until(lambda: not marks(world, node), within=30)
    world.run_for(10)

    world.redis_down = False
    world.run_for(minutes(4))

    assert verdict(world, node) == "RecentlyUnremovable"
    assert not marks(world, node) and not world.azure.writes()


@pytest.mark.parametrize("nodes", [1, 4])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.slow
def test_a_workload_that_was_evicted_in_vain_backs_off_10_minutes_then_20_then_40(
    world, nodes, restarts
):
    world.publishes = False
    tie(world, "picky", *pool_with_anchor(world, nodes)[1:])
    world.start(*QUICK)

    for _ in range(16):
        world.run_for(minutes(5))
        if restarts:
            world.flush_redis()
            world.start(*QUICK)

    assert_rests(world.cluster.evictions, 10, 20, 40)
    assert not world.azure.writes()


def test_a_drain_that_is_lost_with_its_planner_and_redis_backs_off_too(world):
    _, node = pool_with_anchor(world)
    put(world, "web", node, grace=60)
    world.start(*QUICK)
    world.run_until(lambda: world.cluster.evictions, within=minutes(1))
    world.run_for(1)

    world.flush_redis()
    world.start(*QUICK)

    world.run_until(lambda: not marks(world, node), within=20)
    assert minutes(10) < world.run_until(world.tainted, within=minutes(10) + A_TRY)


def test_a_drain_that_is_called_off_before_it_evicts_has_no_rest(world):
    _, node = pool_with_anchor(world)
    put(world, "web", node)
    world.start(*QUICK)
    world.run_until(world.tainted, within=minutes(1))
    annotate(world, node, SCALE_DOWN_DISABLED)
    world.run_until(lambda: not marks(world, node), within=10)

    annotate(world, node, SCALE_DOWN_DISABLED, None)

    world.run_until(world.tainted, within=45)


def test_other_nodes_go_while_one_backs_off_even_if_they_share_a_workload_with_it(world):
    anchor, node, *others = pool_with_anchor(world, 3)
    tie(world, "picky", node)
    put(world, "web", node, *others, grace=1)
    put(world, "heavy", *others, cpu="500m", grace=1)
    world.start(*QUICK)
    world.run_until(lambda: world.cluster.evictions, within=minutes(1))
    assert {each.node for each in world.cluster.evictions} == {node}

    world.run_until(lambda: vm_names(world) == [anchor, node], within=minutes(5))

    assert len(evictions_of(world, "picky")) == 1


def test_refused_deletes_rest_the_workload_and_pause_no_other_pool(world):
    world.publishes = False
    _, *nodes = pool_with_anchor(world, 1)
    put(world, "web", *nodes, grace=1)
    world.pool("other", nodes=1, taints=["other:NoSchedule"])
    world.cluster.add_pod("job", *vm_names(world, "other"), grace=0)
    world.azure.refuse("delete", 409, "ScopeLocked", "The scope is locked.", times=1)
    world.start(*QUICK)
    world.run_until(lambda: world.calls("delete"), within=minutes(2))
    world.cluster.delete_pod("job")

    world.run_until(lambda: deleted_ids(world, "other"), within=70)

    assert world.pool_report("main").scale_down_hold.code == "Cooldown"
    assert verdict(world, nodes[0]) == "RecentlyUnremovable"


def test_an_expendable_pod_that_comes_back_is_not_evicted_again(world):
    _, node = pool_with_anchor(world)
    put(world, "web", node)
    world.start(*QUICK)
    world.run_until(lambda: world.cluster.evictions, within=minutes(1))

    world.cluster.deploy("filler", 1, priority=-11, grace=0, spec={"nodeName": node})
    world.run_for(minutes(5))

    assert not evictions_of(world, "filler")
    assert not marks(world, node)
