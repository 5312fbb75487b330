"""A small cluster with short timers, on which any sequence of moves can be played."""

import math
import random
from collections import Counter

from scaler.decisions.scale_up.misfits.records import LIFETIME
from scaler.model.codes import NodeCode
from scaler.model.marks import CANDIDATE_TAINT, LOAD_BALANCER_EXCLUSION, REMOVAL_ANNOTATION
from scaler.model.moves.marks import CLOSED_TAINT
from scaler.model.steering import RESERVATION_TAINT
from scaler.sandbox.azure import AksSwitches, Switches, Timing
from tests.stories.helpers.scale_in import by_node
from tests.stories.helpers.surge import released
from tests.stories.soak.buffer_moves import Buffers
from tests.stories.soak.bursts import Bursts
from tests.stories.soak.devices import DeviceMoves
from tests.stories.soak.options import WINDOWS_END, Options
from tests.stories.soak.outdated import OutdatedVms
from tests.stories.soak.promises import PODS_PER_NODE, STARTUP_TAINT, Promises
from tests.stories.soak.provisioning import ProvisioningRequests
from tests.stories.soak.workloads import Workloads
from tests.stories.world import CLOCKS, World, hours

POOLS = ("blue", "spot")
MAXIMUM = 12
MOST_PODS = 12
TIMING = Timing(create=4, register=0, ready=2, settle=3, delete=4, start=3, stagger=0)
FLAGS = (
    "--max-node-provision-time=60s",
    "--max-node-startup-time=60s",
    "--initial-node-group-backoff-duration=20s",
    "--max-node-group-backoff-duration=40s",
    "--scale-down-unneeded-time=5s",
    "--scale-down-unready-time=30s",
    "--scale-down-delay-after-add=5s",
    "--scale-down-delay-after-failure=10s",
    "--scale-down-delay-after-foreign-change=20s",
    "--unremovable-node-recheck-timeout=20s",
    "--max-pod-eviction-time=15s",
    "--node-delete-delay-after-taint=2s",
    "--node-deletion-batcher-interval=4s",
    "--statefulset-rest=3s",
    "--statefulset-recovery-timeout=15s",
    "--retail-prices=false",
)
QUIET = 60
"""Longer than any of those timers."""
RECHECK = 31
"""--unremovable-node-recheck-timeout, and the pass that follows."""
SKEWS = tuple(way * seconds for way in (1, -1) for seconds in (3, 20, 300, 1000, hours(5)))
_CHECKED_AGAIN = ("NoPlaceToMovePods", "KeptForSpread", "RecentlyUnremovable")
_PUT_OFF = ("PodsJustMoved", "WellFilled", "WorkloadShrinking")
_FLIPS = list(Switches.flips().values())
_AKS_FLIPS = [AksSwitches()] * 5 + list(AksSwitches.flips().values())


class History:
    def __init__(self, redis_url, seed):
        rng = random.Random(seed)
        switches = rng.choice(_FLIPS) if rng.random() < 0.7 else Switches()
        mode = {"mode": "aks", "aks": rng.choice(_AKS_FLIPS)} if rng.random() < 0.3 else {}
        self.world = world = World(redis_url, seed=seed, timing=TIMING, switches=switches, **mode)
        self.options = Options.choose(rng)
        world.publishes = False
        world.workers.force_delete = rng.random() < 0.3
        self.fired = Counter(f"(with {name})" for name in (world.mode, *self.options.in_use()))
        self.saved_redis = None
        self.ambush = None
        self.refusals_end = 0.0
        self.daemon_set_was_enlarged = False
        self.minimum = {pool: rng.choice((0, 0, 1)) for pool in POOLS}
        expander = rng.choice(("price", "least-waste", "random"))
        self._flags = (*FLAGS, f"--expander={expander}", *self.options.flags())
        self.devices = DeviceMoves(self, seed)
        for pool in POOLS:
            world.pool(
                pool,
                nodes=rng.randint(0, 3),
                min=self.minimum[pool],
                max=MAXIMUM,
                spot=pool == "spot",
                eviction_policy=rng.choice(("Delete", "Deallocate")),
                tags={"k8s.io_cluster-autoscaler_node-template_label_pool": pool}
                | self.devices.tags,
                labels={"pool": pool},
                **self.devices.pool_options,
            )
        # Either each pool has a Deployment of its own, or one may use both.
        self.apps = {p: (p,) for p in POOLS} if rng.random() < 0.5 else {"web": POOLS}
        self.replicas = dict.fromkeys(self.apps, 0)
        for app, pools in self.apps.items():
            selector = {"pool": app} if len(pools) == 1 else None
            tolerations = [{"key": "kubernetes.azure.com/scalesetpriority", "operator": "Exists"}]
            options = {"selector": selector, "tolerations": tolerations, "grace": 1}
            deploy = (
                world.cluster.deployments.create if self.options.surge else world.cluster.deploy
            )
            deploy(app, 0, **{"cpu": "1500m", **options, **self.devices.pod_options})
        if rng.random() < 0.15:
            self.set_one_clock_wrong(name := rng.choice(CLOCKS), rng.choice(SKEWS))
            self.fired[f"clock wrong from the start: {name}"] += 1
        self.buffers = Buffers(self, seed)
        self._flags += self.buffers.flags
        self.outdated = OutdatedVms(self)
        self.workloads = Workloads(self)
        self.requests = ProvisioningRequests(self, seed)
        self.bursts = Bursts(self, seed)
        self._flags += self.bursts.flags
        self.promises = Promises(self)
        world.workers.before_request = self._spring
        self.start_planner()

    def start_planner(self, **options):
        self.world.start(*self._flags, *self.requests.flags, **options)

    def scale(self, app, replicas):
        self.replicas[app] = replicas
        cluster = self.world.cluster
        (cluster.deployments if self.options.surge else cluster).scale(app, replicas)

    def most_nodes(self, app, replicas, *, scheduled=False):
        """That this load can justify."""
        needed, minimum = (
            math.ceil(replicas / PODS_PER_NODE),
            [self.minimum[p] for p in self.apps[app]],
        )
        most = max(needed, *minimum) if len(minimum) == 1 else needed + sum(minimum)
        return most + self.options.reserve(self.apps[app], scheduled=scheduled)

    def set_one_clock_wrong(self, name, ahead):
        for each in CLOCKS:
            self.world.set_clock(each, ahead if each == name else 0)

    def heal_ours(self):
        world = self.world
        world.redis_down = world.cluster.frozen = False
        world.workers.running = True
        world.leaders = world.leaders[-1:]
        if world.leaders:
            world.leaders[0].stalled = False
        else:
            self.start_planner()

    def heal_azure(self):
        azure = self.world.azure
        azure.heal()
        azure.set_subnet("nodes", free=200)
        azure.set_quota("cores", 1000)
        cluster = self.world.cluster
        for app in self.apps:
            cluster.add_budget(app, app=app, max_unavailable="100%")
        cluster.stop_adding_startup_taints()
        cluster.slow_down_pods(None)
        if self.daemon_set_was_enlarged:
            cluster.add_node_agent()
            cluster.restart_node_agent()

    def finish(self):
        """Once the faults stop, scale-up passes whatever hangs, and then everything settles."""
        world = self.world
        self.ambush = None
        self.workloads.finish()
        self.requests.finish()
        self.devices.finish()
        self.bursts.heal()
        self.buffers.finish()
        self.heal_ours()
        self.heal_azure()
        for pool in POOLS:
            world.azure.hang_deletes(pool)
            world.azure.hang_resizes(pool)
        world.run_until(
            lambda: self._pods_run() or self._maximum_is_held() or self._aks_cannot_be_aborted(),
            within=hours(1),
        )
        world.azure.heal()
        windows_end = WINDOWS_END * (self.options.ban or self.options.scheduled > 0)
        healed = max(world.now, windows_end, self.refusals_end)
        world.run_until(lambda: world.report and world.report.at > healed, within=hours(1))
        # A move may have been waiting for a back-off to end, and a probe comes before the rest.
        # A new node is judged outdated only once its start-up time is over.
        tries = 4 if self.options.consolidate or self.options.drift else 1
        # By a clock that has jumped five hours, one of the first VMs may reach its age limit now.
        tries += self.options.age
        quiet = QUIET if self.options.in_use() else 15
        stays = any(self._settles_for(quiet) for _ in range(tries))
        assert stays, f"it did not stay settled\n{world.describe()}"
        self.buffers.check_at_rest()
        self.promises.check()

    def _settles_for(self, seconds):
        world = self.world
        self._run_until_settled()
        if any(verdict.code in _CHECKED_AGAIN for verdict in world.report.verdicts.values()):
            # That verdict may be older than the last node to arrive.
            resizes = len(world.calls("resize"))
            world.run_for(RECHECK)
            self._run_until_settled()
            if len(world.calls("resize")) > resizes:
                return False
        changes = len(world.azure.writes()), len(world.cluster.evictions)
        world.run_for(seconds)
        return (len(world.azure.writes()), len(world.cluster.evictions)) == changes

    def _run_until_settled(self):
        """Within two hours of now, or of the end of a misfit that holds a rollout."""
        world = self.world
        began = world.now

        def is_over():
            nonlocal began
            began = world.now if _awaits_a_misfit(world.report) else began
            return self._settled() or world.now > began + hours(2)

        world.run_until(is_over, within=LIFETIME + hours(2))
        assert self._settled(), f"it did not settle in two hours\n{world.describe()}"

    def _pods_run(self):
        cluster = self.world.cluster
        return not cluster.pending() and len(cluster.running()) == sum(self.replicas.values())

    def _maximum_is_held(self):
        """Where capacity counts deleting VMs until their end, they do use up the maximum."""
        azure = self.world.azure
        return azure.switches.delete_lowers_capacity.startswith("end") and any(
            azure.capacity(pool) >= MAXIMUM for pool in POOLS
        )

    def _aks_cannot_be_aborted(self):
        """If the reply to a write was lost, nothing proves that the running operation is ours."""
        world = self.world
        if not (world.on_aks and world.report and world.report.pending_pods):
            return False
        last = {call.pool: call for call in world.azure.writes() if call.status < 300}
        hung = {
            pool
            for pool, call in last.items()
            if call.dropped and world.now > call.time + 2 * QUIET
            if world.azure.aks.state(pool) != "Succeeded"
        }
        selectors = (pod["spec"].get("nodeSelector") or {} for pod in world.cluster.pending())
        return bool(hung) and all(each["pool"] in hung for each in selectors if "pool" in each)

    def _settled(self):
        world = self.world
        report = world.report
        if not report.running or report.operations or report.waiting or world.workers.queue:
            return False
        if report.provisioning_requests:
            return False
        if report.counts.being_deleted or any(pool.on_the_way for pool in report.pools):
            return False
        if any(map(_is_put_off, report.verdicts.values())):
            return False
        if not all(map(self._may_stay, report.rollouts)):
            return False
        # A change by hand may have come since the planner's last reading.
        if any(p.candidates or p.capacity != world.azure.capacity(p.name) for p in report.pools):
            return False
        if any(reserve.held < reserve.wanted for reserve in report.reserves if _is_room(reserve)):
            return False
        nodes = world.cluster.nodes
        running = {}
        for pool in POOLS:
            vms = world.azure.vms(pool)
            if any(
                warning.code == "unjoined-pool" and warning.pool == pool
                for warning in report.warnings
            ):
                # With no proof that the pool is this cluster's, its VMs are left to the operator.
                vms = []
            if any(vm.state == "Deleting" for vm in vms):
                return False
            warm = [vm for vm in vms if vm.power == "deallocated" and pool == "blue"]
            kept_warm = warm[: 0 if world.on_aks else self.options.warm]
            vms = [vm for vm in vms if vm not in kept_warm]
            if any(vm.power != "running" or vm.name not in nodes for vm in vms):
                return False
            running[pool] = len(vms)
        return (
            self._pods_run()
            and all(running[pool] >= self.minimum[pool] for pool in POOLS)
            and all(
                sum(running[pool] for pool in pools) <= self._most_at_rest(app)
                for app, pools in self.apps.items()
            )
            and not world.tainted()
            and not released(world)
            and not world.tainted(CLOSED_TAINT)
            and not world.tainted(RESERVATION_TAINT)
            and all(_holds_headroom(report, node) for node in world.tainted(CANDIDATE_TAINT))
            and not any(map(_bears_our_marks, nodes.values()))
        )

    def _may_stay(self, rollout):
        """It has stopped, or its pods do not tolerate a taint that every up-to-date node has."""
        world = self.world
        if rollout.state == "stopped":
            return True
        outdated = {node.name for node in rollout.nodes}
        new = {vm.name for vm in world.azure.vms(rollout.pool)} - outdated
        all_tainted = bool(new) and new <= set(world.tainted(STARTUP_TAINT))
        return all_tainted and "untolerated taint(s)" in rollout.message

    def _most_at_rest(self, app):
        """Under `--steer`, replicas that would fit on one node stay on two if they are there."""
        replicas = self.replicas[app]
        if self.options.steer and len(by_node(self.world, app)) == 2:
            replicas = max(replicas, PODS_PER_NODE + 1)
        return self.most_nodes(app, replicas)

    def _spring(self, service, request):
        self.promises.before_request(service, request)
        if self.ambush and self.ambush.is_sprung_by(service, request):
            ambush, self.ambush = self.ambush, None
            self.fired[ambush.name] += 1
            ambush.act(service, request)


def _awaits_a_misfit(report):
    """A misfit whose pods run elsewhere gets no probe, and holds its pool's rollout to its end."""
    return any("misfit: " in rollout.message for rollout in report.rollouts)


def _is_put_off(verdict):
    return verdict.code in _PUT_OFF or "no drain before" in verdict.message


def _holds_headroom(report, node):
    return node in report.verdicts and report.verdicts[node].code == NodeCode.KEPT_FOR_HEADROOM


def _is_room(reserve):
    return reserve.kind == "headroom"


def _bears_our_marks(node):
    return (
        node["spec"].get("unschedulable")
        or REMOVAL_ANNOTATION in (node["metadata"].get("annotations") or ())
        or LOAD_BALANCER_EXCLUSION in node["metadata"]["labels"]
    )
