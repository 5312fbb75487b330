"""At 5,000 nodes: how long the search for savings keeps a pass, and how quick the answers are."""

import statistics
import time

import msgspec
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from scaler.dashboard.trend import Trend
from scaler.decisions.decide import SEARCH_BUDGET
from scaler.host.processes import LOOPBACK
from scaler.planner.api import api_routes
from scaler.planner.latest_pass import LatestPass
from scaler.planner.page import page_routes
from scaler.planner.server import Server
from tests.benchmarks.helpers.figures import Figure
from tests.benchmarks.helpers.large_planner import LargePlanner
from tests.benchmarks.helpers.scheduling_cluster import LargeCluster
from tests.support.browser import Tab, launch
from tests.support.sandbox.redis_server import RedisServer

PASSES = 60
MOST_PASSES = 2000
# A dry run decides all the same, and leaves no drain open for want of a worker.
FLAGS = ("--consolidation-min-node-age=0s", "--scale-down-unneeded-time=2s", "--dry-run")


def measure(directory):
    with RedisServer(directory) as redis:
        large = LargePlanner(redis.url, LargeCluster(costly=1 / 3))
        large.restart()
        yield from _answers(large, large.timed_pass()[1])
        large.let_pods_move()
        usual = yield from _passes(large, "Without consolidation")
        removing = yield from _passes(large, "Removing", "--consolidate")
        for node in list(large.state.nodes.values()):
            large.state.put(replace(node, allocatable={**node.allocatable, "pods": 30}))
        replacing = yield from _passes(large, "Replacing", "--consolidate", until_proposed=True)
    added, budget = max(removing, replacing) - usual, 1000 * SEARCH_BUDGET
    yield Figure("Added to the longest by consolidation", added, "ms", at_most=budget)


def _passes(large, title, *flags, until_proposed=False):
    """Returns the milliseconds of the longest."""
    large.restart(*FLAGS, *flags)
    large.timed_pass()
    times, searching = [], until_proposed
    while len(times) < PASSES or searching:
        assert len(times) < MOST_PASSES, "the search was meant to propose a replacement"
        report = large.timed_pass()[1].report
        times.append(1000 * report.durations["scaleDown"])
        if searching and report.consolidation.replacement:
            searching = False
            yield Figure(f"{title}: passes until a replacement is proposed", len(times))
    yield Figure(f"{title}: scale-down in a pass, median", statistics.median(times), "ms")
    yield Figure(f"{title}: at its longest", max(times), "ms")
    return max(times)


def _answers(large, result):
    latest_pass, trend = LatestPass("planner", ""), Trend()
    latest_pass.show(result)
    trend.observe(result.report, result.situation)
    log = large.ledger.history
    routes = api_routes(latest_pass, log) | page_routes(latest_pass, log, trend, "")
    pod = next(iter(large.state.unbound))
    for what, path, query in (
        ("status", "/api/v1/status", {}),
        ("explain pod", "/api/v1/explain", {"kind": "pod", "name": pod}),
        ("the page's list of nodes", "/page/nodes", {}),
        ("the page's search for pods", "/page/pods", {"text": pod}),
        ("snapshot", "/api/v1/snapshot", {}),
    ):
        began = time.process_time()
        reply = routes[path](query)
        assert reply.status == 200, msgspec.json.decode(reply.body)
        took = 1000 * (time.process_time() - began)
        yield Figure(f"Answering {what} ({len(reply.body) / 1000:,.0f} kB)", took, "ms")
    server = Server((LOOPBACK, 0), routes)
    server.start()
    with sync_playwright() as playwright, launch(playwright) as browser:
        (tab := Tab(browser)).open(server.url)
        tab.wait_for_text("Timeline")
        began = time.monotonic()
        tab.page.reload()
        tab.wait_for_text("Timeline")
        yield Figure("Loading the page in Chromium", 1000 * (time.monotonic() - began), "ms")
    server.stop()
