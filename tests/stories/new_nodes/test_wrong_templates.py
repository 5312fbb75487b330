"""A wrong idea of a pool's next node costs one node, and is not forgotten."""

import pytest

from scaler.sandbox.azure import Timing
from scaler.sandbox.reports import is_ready
from tests.stories.helpers.scale_up import (
    BOOT,
    EXPENSIVE_SIZE,
    ONE_LOOP,
    READY,
    SETTLING,
    TEMPLATE_TAG,
    assert_waiting,
    need_nodes,
    start,
    targets,
    told,
    wait_for_pods,
)
from tests.stories.world import minutes
from tests.support.sandbox.manifests import ZONE

QUICK_SCALE_DOWN = ("--scale-down-unneeded-time=90s", "--scale-down-delay-after-add=0s")
ONE_TRY = BOOT + minutes(1) + 2 * ONE_LOOP


def restart(world, *flags):
    world.flush_redis()
    start(world, *flags)


def test_a_pool_that_the_scheduler_shuns_is_tried_once_even_across_a_restart(world):
    world.pool("cheap")
    world.pool("dear", size=EXPENSIVE_SIZE, max=1)
    world.cluster.refuse_to_schedule(lambda pod, node: "cheap" in node["metadata"]["name"])
    start(world)

    need_nodes(world, 1)
    wait_for_pods(world, within=ONE_TRY + BOOT)
    assert "pool cheap" in world.event_messages("PoolMisfit")[0]

    restart(world)
    world.cluster.scale("web", 3)
    world.run_for(minutes(2))

    assert targets(world, "cheap") == targets(world, "dear") == [1]
    assert_waiting(world, 2, "max node group size reached")


@pytest.mark.parametrize("bad_zones", [2, 3])
def test_a_pool_in_several_zones_gets_a_try_in_each(world, bad_zones):
    world.pool("main", zones=[1, 2, 3])
    tried = {}

    def is_bad(pod, node):
        return tried.setdefault(node["metadata"]["labels"][ZONE], len(tried)) < bad_zones

    world.cluster.refuse_to_schedule(is_bad)
    start(world, "--scale-down-enabled=false")

    need_nodes(world, 1)
    world.run_for(3 * ONE_TRY + minutes(1))

    assert world.azure.capacity("main") == 3
    assert len(world.cluster.running()) == 3 - bad_zones


def test_a_pod_with_an_inline_disk_is_told_so_and_causes_no_runaway(world):
    world.pool("main")
    world.cluster.refuse_to_schedule(lambda pod, node: True)
    start(world, *QUICK_SCALE_DOWN)

    need_nodes(world, 1, spec={"volumes": [{"name": "data", "azureDisk": {"diskName": "data"}}]})
    world.run_until(lambda: world.azure.vms("main"), within=ONE_LOOP)
    world.run_until(lambda: not world.azure.vms("main"), within=minutes(10))

    assert targets(world) == [1]
    assert "inline disk" in told(world, world.cluster.pending()[0], "NotFullyModelled")


@pytest.mark.parametrize(
    ("truth", "why"),
    [
        ({"taints": ["secret=yes:NoSchedule"], "labels": {"team": "red"}}, "untolerated taint"),
        ({"allocatable": {"cpu": "2"}, "labels": {"team": "red"}}, "Insufficient cpu"),
        ({}, "selector"),
    ],
)
def test_the_first_real_node_corrects_the_template(world, truth, why):
    world.pool("main", tags={TEMPLATE_TAG + "label_team": "red"}, **truth)
    start(world, "--max-node-startup-time=1m")

    need_nodes(world, 1, selector={"team": "red"})
    world.run_for(ONE_TRY)

    assert targets(world) == [1]
    assert_waiting(world, 1, why)


@pytest.mark.parametrize(
    ("flags", "grows"), [((), True), (("--node-info-cache-expire-time=1m",), False)]
)
def test_the_last_node_of_a_pool_is_remembered_across_a_restart(world, flags, grows):
    world.pool("main", nodes=1, labels={"team": "red"})
    start(world, *QUICK_SCALE_DOWN, *flags)
    world.run_until(lambda: not world.azure.vms("main"), within=minutes(5))
    world.run_for(ONE_LOOP)

    restart(world, *flags)
    need_nodes(world, 1, selector={"team": "red"})
    world.run_for(ONE_LOOP)

    assert targets(world) == ([1] if grows else [])


@pytest.mark.parametrize(("stagger", "wait"), [(5, 35), (12, 60), (30, 15)])
def test_a_shortfall_is_made_up_once_its_wave_has_landed_but_new_pods_do_not_wait(
    world, stagger, wait
):
    world.pool("main", allocatable={"cpu": "2"}, timing=Timing(stagger=stagger))
    world.pool("other", size=EXPENSIVE_SIZE, tags={"team": "red"}, labels={"team": "red"})
    start(world)
    world.cluster.deploy("web", 16, cpu="1500m")
    world.run_until(lambda: any(map(is_ready, world.cluster.nodes.values())), within=READY + 1)
    world.azure.refuse("resize", 400, "SomethingNew", pool="other")

    need_nodes(world, 1, "new", selector={"team": "red"})
    world.run_until(lambda: targets(world, "other"), within=1)
    took = world.run_until(lambda: len(targets(world, "main")) == 2, within=wait + SETTLING)

    assert took >= wait - 2
    assert targets(world, "main") == [8, 16]


def test_a_leaving_node_is_not_brought_back_for_a_pod_that_the_scheduler_refused_there(world):
    world.pool("main", nodes=1, max=2)
    [old] = world.cluster.nodes
    world.cluster.refuse_to_schedule(lambda pod, node: node["metadata"]["name"] == old)
    start(world, *QUICK_SCALE_DOWN)
    world.run_for(10)

    need_nodes(world, 2)

    wait_for_pods(world, within=minutes(12))
    assert old not in world.cluster.nodes
    assert [op.state for op in world.history if op.kind == "drain"] == ["succeeded"]
