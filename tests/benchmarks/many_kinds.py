"""CPU time and memory of the passes over a crowd of pods that all differ, at 100 nodes."""

import importlib
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from msgspec.structs import replace

from tests.benchmarks.footprint import MB
from tests.benchmarks.helpers.figures import Figure
from tests.benchmarks.helpers.large_planner import LargePlanner, peak_memory
from tests.benchmarks.helpers.pod_classes import CROWDS, options_of
from tests.benchmarks.helpers.scheduling_cluster import LargeCluster, pod_of
from tests.support.clusters import value_of
from tests.support.sandbox import manifests
from tests.support.sandbox.redis_server import RedisServer

NODES = 100
MOST_PASSES = 200
# The numbers of pods, and the seconds in which the last is to be decided.
TARGETS = {"requests": ((2000, 5000, 20_000), 6), "anti-affinity": ((500, 5000), 8)}
OTHER_CROWDS = 5000


class Result(NamedTuple):
    """CPU seconds, up to `nodes`."""

    first: float
    all: float
    longest: float
    booting: float
    newcomer: float
    nodes: int
    again: int
    cost_per_hour: float
    peak: int


def measure(directory):
    # A fresh process for each, so that one's memory does not hide the next one's.
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with RedisServer(directory) as redis, fresh:

        def run(function, *arguments):
            return fresh.submit(function, redis.url, *arguments).result()

        again = 0
        for crowd, (counts, seconds) in TARGETS.items():
            results = [run(measure_crowd, crowd, count) for count in counts]
            again += sum(each.again for each in results)
            yield from _against_targets(crowd, counts, results, seconds)
        others = {c: run(measure_crowd, c, OTHER_CROWDS) for c in CROWDS if c not in TARGETS}
        for crowd, result in others.items():
            yield Figure(f"{OTHER_CROWDS:,} with unique {crowd}: all decided", result.all, "s")
        for what, field in (("pass", "longest"), ("pass while nodes boot", "booting")):
            seconds = max(getattr(each, field) for each in others.values())
            yield Figure(f"The longest {what}, of those {len(others)} crowds", seconds, "s")
        seconds = max(each.newcomer for each in others.values())
        yield Figure("One more pod beside them, at the slowest", seconds, "s", at_most=2.5)
        again += sum(each.again for each in others.values())
        yield Figure("Nodes bought again while the first ones boot", again, at_most=0)
        for budgets, seconds in ((200, None), (2000, 0.15)):
            what = f"None pending, with {budgets:,} disruption budgets: a pass"
            yield Figure(what, run(measure_budgets, budgets), "s", at_most=seconds)


def _against_targets(crowd, counts, results, seconds):
    for count, result in zip(counts[:-1], results, strict=False):
        yield Figure(f"{count:,} with unique {crowd}: all decided", result.all, "s")
    name, large = f"{counts[-1]:,} with unique {crowd}", results[-1]
    yield Figure(f"{name}: first order", large.first, "s", at_most=2)
    yield Figure(f"{name}: all decided", large.all, "s", at_most=seconds)
    yield Figure(f"{name}: one more pod ordered", large.newcomer, "s", at_most=2.5)
    yield Figure(f"{name}: a pass while nodes boot", large.booting, "s")
    yield Figure(f"{name}: peak memory", large.peak / MB, "MB", at_most=400)
    ratio = large.all / results[0].all
    yield Figure(f"{name}: time, over that of {counts[0]:,}", ratio, "times", at_most=12)


def measure_crowd(redis_url, crowd, count):
    # The process's own libraries count towards its memory.
    importlib.import_module("scaler.planner.process")
    large, chance = LargePlanner(redis_url, LargeCluster(NODES, classes=0)), random.Random(1)
    for n in range(count):
        template = manifests.pod_template(f"job{n}", **options_of(crowd, n, chance))
        large.state.put(value_of(pod_of(template, n)))

    # A short run would meet a full garbage collection only by chance, so it is repeated.
    runs = [_decide_all(large) for _ in range(max(OTHER_CROWDS // count, 1))]
    first, times, resizes = runs[0]
    booting, again = [], []
    for _ in range(3):
        seconds, result = large.timed_pass()
        booting.append(seconds)
        again += large.accept_resizes(result)
    peak = peak_memory()
    return Result(
        first=first,
        all=statistics.mean(sum(each) for _, each, _ in runs),
        longest=max(times),
        booting=max(booting),
        newcomer=_decide_newcomer(large),
        nodes=sum(each.add for each in resizes),
        again=sum(each.add for each in again),
        cost_per_hour=sum(each.cost_per_hour for each in resizes),
        peak=peak,
    )


def _decide_all(large):
    """The seconds until the first pass has recorded, those of each pass, and the resizes."""
    large.restart()
    first, times, resizes = 0.0, [], []
    for _ in range(MOST_PASSES):
        seconds, result = large.timed_pass()
        times.append(seconds)
        resizes += large.accept_resizes(result)
        first = first or result.report.durations["scaleUp"]
        if result.sleep > 0:
            return first, times, resizes
    raise AssertionError(f"pods were still undecided after {MOST_PASSES} passes")


def _decide_newcomer(large):
    """It comes after a new leader's first pass, and is too large for any gap."""
    large.restart()
    large.accept_resizes(large.timed_pass()[1])
    pod = value_of(pod_of(manifests.pod_template("newcomer", cpu="63500m"), 0))
    large.state.put(replace(pod, created=pod.created + 1))
    spent = 0.0
    for _ in range(MOST_PASSES):
        seconds, result = large.timed_pass()
        resizes = large.accept_resizes(result)
        for_pods = result.scale_up.for_pods
        served = {each.key for pods in for_pods.purchase.served.values() for each in pods}
        # It may take a node that is on the way, and then the resize is for the pods it displaces.
        if resizes and (pod.key in served or pod.key in for_pods.node_of):
            return spent + result.report.durations["scaleUp"]
        spent += seconds
    raise AssertionError("no node was ordered for the newcomer")


def measure_budgets(redis_url, budgets):
    """Every node is a candidate for removal, so every pod's budgets are looked up."""
    large = LargePlanner(redis_url, LargeCluster(NODES, classes=0))
    apps = sorted({pod.labels["app"] for pod in large.state.pods.values()})
    for app in [*apps, *(f"idle{n}" for n in range(budgets))][:budgets]:
        budget = manifests.budget(app, max_unavailable=1) | {"status": {"disruptionsAllowed": 1}}
        large.state.put(value_of(budget))
    large.let_pods_move()
    large.restart("--scale-down-utilization-threshold=1", "--dry-run")
    return statistics.median(large.timed_pass()[0] for _ in range(9))
