"""One autoscaler, its cluster and its cloud. Time jumps from each event to the next."""

import functools
import itertools
import math
import random

import redis

from scaler.config.options import parse_planner
from scaler.ledger.ledger import Ledger
from scaler.ledger.store import PREFIX
from scaler.model.clock import SteadyClock
from scaler.model.marks import DELETION_TAINT
from scaler.model.operations import GENERAL_QUEUE, GROWTH_QUEUE, Task
from scaler.sandbox.azure import AksSwitches
from tasks.steps import UNCONFIRMED
from tests.stories.cluster import SimulatedCluster
from tests.stories.world.leader import Leader
from tests.stories.world.wires import RedisLine
from tests.stories.world.workers import Workers
from tests.support.sandbox.cloud import Cloud

MODES = ("direct", "aks")
CLOCKS = ("redis", "planner", "worker", "api-server", "azure")
START = 1_800_000_000.0
GATHERING = 0.25
"""The planner looks no more often than this at a cluster that keeps changing."""
BEAT_INTERVAL = 15
MOST_TURNS_AT_ONCE = 2000


def minutes(count):
    return count * 60.0


def hours(count):
    return count * 3600.0


@functools.cache
def _settings(flags):
    return parse_planner(list(flags), {"SCALER_REDIS_URL": "redis://127.0.0.1"}).settings


def _configure_judge(judge, settings):
    """Tell the judge of purchases what these settings allow."""
    judge.provision_time = settings.max_node_provision_time
    judge.startup_time = settings.max_node_startup_time
    judge.first_interval = settings.initial_node_group_backoff_duration
    judge.longest_interval = 4 * settings.max_node_group_backoff_duration
    buys_ahead = settings.headroom or settings.scheduled_minimum or settings.replace_evicted_spot
    buys_ahead = buys_ahead or settings.capacity_buffer_pod_injection_enabled
    minimums = {spec.name: spec.minimum for spec in settings.nodes}
    judge.is_wanted_anyway = lambda pool, staying: bool(
        buys_ahead or settings.consolidate or staying < minimums.get(pool, 0)
    )


class World:
    def __init__(self, redis_url, *, seed=0, mode="direct", **cloud_options):
        """In the mode "aks", pools are scaled through AKS, which denies every direct write."""
        self.now = START
        self.ahead = dict.fromkeys(CLOCKS, 0.0)
        """How far each clock is from the true time, which is `now`."""
        self._stopwatches = itertools.count(1)
        self.mode, self.on_aks = mode, mode == "aks"
        if self.on_aks:
            cloud_options.setdefault("aks", AksSwitches())
        self.azure = Cloud(self.clock, seed=seed, **cloud_options)
        if self.on_aks:
            self.azure.aks.lock_down()
        self.cluster = SimulatedCluster(self.clock, self.azure, seed)
        self.cluster.eviction_judge.violations = self.azure.violations
        self.cluster.add_node_agent()
        self.workers = Workers(self)
        self.leaders = []
        self.redis_down = False
        self.publishes = True
        """Whether events and the status are written, which takes most of a quiet story's time."""
        self.pass_gap = 0.0
        """Seconds after a pass in which the planner makes no other, to keep long replays quick."""
        self.stopwatch = lambda: 0.0
        self.after_pass = None
        """Called with the leader and the result of each pass."""
        self.history = []
        """Every operation that has ended, reads aside."""
        self._pools = {}
        self._rng = random.Random(seed)
        self._connections = redis.ConnectionPool.from_url(redis_url)
        self.redis = redis.Redis(connection_pool=self._connections)
        self.redis.flushall()
        self._line = self._connections.get_connection()
        self.ledger = self.connect_ledger()
        self._beat_at = -math.inf

    def close(self):
        self._connections.disconnect()

    # Set-up

    def pool(self, name, *, nodes=0, min=0, max=1000, **options):
        """A scale set with so many ready nodes, and its `--nodes` flag. See `PoolSpec`."""
        self.azure.add_pool(name, vms=nodes, **options)
        self._pools[name] = f"--nodes={min}:{max}:{name}"
        self.cluster.tick()

    def set_bounds(self, name, *, min=0, max=1000):
        """For the next planner that starts. The scale set need not exist."""
        self._pools[name] = f"--nodes={min}:{max}:{name}"

    def start(self, *flags, own_pod="", beside_the_last=False, name_pools=True):
        """Start a planner, after killing any earlier one. It runs once the world does."""
        pools = self._pools.values() if name_pools else ()
        flags = (f"--aks-cluster={self.azure.aks.id}", *flags) if self.on_aks else flags
        leader = Leader(self, _settings((*pools, *flags)), own_pod)
        self.cluster.eviction_judge.first_backoff = (
            2 * leader.settings.unremovable_node_recheck_timeout
        )
        _configure_judge(self.azure.purchase_judge, leader.settings)
        self.leaders = [*self.leaders[-1:], leader] if beside_the_last else [leader]
        return leader

    def kill_planner(self):
        self.leaders = []

    # Redis faults. For an outage, set `redis_down`.

    def flush_redis(self):
        self.redis.flushall()
        self.workers.queue.clear()
        self._beat_at = -math.inf

    def save_redis(self):
        return {key: self.redis.dump(key) for key in self.redis.scan_iter()}

    def roll_back_redis(self, saved, *, noticeably=True):
        """A restart from a dump has another run id. Without that, nothing tells of the loss."""
        clocks = PREFIX.encode() + b"clocks"
        if not noticeably:
            # The time of the planner's last pass would tell of it too.
            saved = {**saved, clocks: self.redis.dump(clocks)}
        self.flush_redis()
        for key, dump in saved.items():
            if dump:
                self.redis.restore(key, 0, dump)
        if noticeably and self.redis.exists(PREFIX + "permit"):
            self.redis.hset(PREFIX + "permit", "run", "an earlier run")

    # Time

    def clock(self):
        return self.now

    def set_clock(self, name, ahead):
        """Step one of `CLOCKS`, so that it is so many seconds from the true time."""
        self.ahead[name] = ahead
        self.cluster.set_clock(self.ahead["api-server"])
        self.azure.set_clock(self.ahead["azure"])

    def steady_clock(self, machine):
        """For a new process, whose stopwatch has a zero of its own."""
        zero = START - 1000 * next(self._stopwatches)
        return SteadyClock(lambda: self.now + self.ahead[machine], lambda: self.now - zero)

    def pass_time(self, seconds):
        """Move the clock while nothing of ours runs."""
        self.now += seconds

    def run_for(self, seconds):
        self._run(lambda: False, self.now + seconds)

    def run_until(self, condition, *, within):
        """Returns the seconds that it took."""
        began = self.now
        assert self._run(condition, began + within), f"not within {within} s\n{self.describe()}"
        return self.now - began

    # Inspection

    @property
    def report(self):
        return self.leaders[-1].report

    def pool_report(self, name):
        return next(pool for pool in self.report.pools if pool.name == name)

    def warnings(self, code):
        return [warning.message for warning in self.report.warnings if warning.code == code]

    def status(self):
        """The data of the status ConfigMap, written just now."""
        leader = self.leaders[-1]
        leader.write_status()
        return self.cluster.config_map(leader.settings.status_config_map_name)["data"]

    def metric(self, series):
        """Of ours, as the leading planner would export it now."""
        text = self.leaders[-1].metrics.render().decode()
        lines = (line.rpartition(" ") for line in text.splitlines())
        return next(float(value) for name, _, value in lines if name == f"vmss_scaler_{series}")

    def event_messages(self, reason):
        return [event["message"] for event in self.cluster.events(reason)]

    def calls(self, kind, pool=None):
        return [c for c in self.azure.calls if c.kind == kind and pool in (None, c.pool)]

    def all_pods_running(self):
        return not self.cluster.pending()

    def tainted(self, key=DELETION_TAINT):
        """The names of the nodes with this taint."""
        return sorted(
            name
            for name, node in self.cluster.nodes.items()
            if any(taint["key"] == key for taint in node["spec"].get("taints") or ())
        )

    def describe(self):
        report = self.report if self.leaders else None
        lines = [f"at {self.now - START:.1f} s: {report.summary if report else 'no planner'}"]
        lines += map(str, (*report.pools, *report.warnings, *report.operations) if report else ())
        lines += [f"{op.ended_at - START:.1f} s: {op} ({op.reason})" for op in self.history[-15:]]
        return "\n".join(lines)

    # For the leaders and workers

    def connect_ledger(self, before=lambda service, request: None, clock=None):
        line = RedisLine(self._connections, self._line, lambda: self.redis_down, before)
        return Ledger(line, lambda: self.now + self.ahead["redis"], self._rng, clock=clock)

    def passed(self, leader, result):
        if leader is self.leaders[-1]:
            self.history += result.report.ended
        if self.after_pass:
            self.after_pass(leader, result)

    def _run(self, condition, end):
        while True:
            for _ in range(MOST_TURNS_AT_ONCE):
                self.cluster.tick()
                if condition():
                    return True
                if not self._take_turn():
                    break
            else:
                raise AssertionError(f"the autoscaler is spinning\n{self.describe()}")
            if self.now >= end:
                return False
            change = self.cluster.next_change()
            times = [end, *(leader.next_turn() for leader in self.leaders)]
            times += [] if change is None else [max(change, self.now + GATHERING)]
            self.now = max(min(times), self.now + 0.001)

    def _take_turn(self):
        if self.workers.running and not self.redis_down and self.now >= self._beat_at:
            self.ledger.workers.beat("worker", (GROWTH_QUEUE, GENERAL_QUEUE))
            self._beat_at = self.now + BEAT_INTERVAL
        if not self.workers.queue or not self.workers.running:
            return any([leader.take_turn() for leader in self.leaders])  # noqa: C419
        task, finished = self.workers.queue[0][0], len(self.workers.results)
        self.workers.take_one()
        results = self.workers.results[finished:]
        # A poll or a drain that only waits on is no news to the planner.
        waiting = (" accepted:", " working:") if task in (Task.VERIFY, Task.DRAIN) else ()
        quiet = all(
            UNCONFIRMED not in result and any(word in result for word in ("nothing done", *waiting))
            for *_, result in results
        )
        for leader in self.leaders:
            leader.stepped(news=not quiet)
        return True
