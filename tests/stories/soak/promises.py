"""The promises, as checks that watch a history from outside the product."""

import math
from collections import Counter

from scaler.model.marks import DELETION_TAINT
from scaler.model.steering import RESERVATION_TAINT
from scaler.sandbox.manifests import NODE_AGENT
from scaler.sandbox.node_startup import UNINITIALIZED
from scaler.sandbox.reports import is_ready
from tests.stories.soak.gap_judge import GapJudge
from tests.stories.soak.steering import Steering

PODS_PER_NODE = 2
LAST_WRITE = 30
"""Seconds after the planner's last pass."""
WIRE_DELAY = 9
"""The longest that a history holds a write up after the worker has let go of it."""
CLAIM_AND_SCAN = 60
LOOK_BACK = 120
"""How long a resize may lag behind the load that it was planned for."""
YOUNG = 30
STARTUP_TIME = 60
"""A node has this long to become what it was bought as."""
SCHEDULER_PATIENCE = 60
STARTUP_TAINT = "example.com/cni"
"""No flag names it."""
_STARTUP_TAINTS = {UNINITIALIZED, STARTUP_TAINT}


class Promises:
    def __init__(self, history):
        self._history = history
        self._world = world = history.world
        self._last_pass = -math.inf
        self._worker_calls = 0
        self._azure_calls = 0
        self._demand = []
        self._load = []
        self._resizes = []
        self._tarnished = {}
        self.refused_at = {}
        """By node: when the scheduler first refused it a pod that it had room for."""
        self.foreign = set()
        """VMs that someone else made or harmed, of which the planner may not know yet."""
        self._crowded = set()
        """Nodes that have had an enlarged DaemonSet pod."""
        world.cluster.listen("pods", self._on_pod)
        self._steering = Steering(history) if history.options.steer else None
        self._gaps = GapJudge(history)
        world.after_pass = self._after_pass
        world.azure.before_call = self._before_call

    def check(self):
        azure = self._world.azure
        # Promises 2, 3 and 5: whatever was lost, late or repeated, nothing busy was taken away.
        # Promise 8: the judges found no purchase or eviction that repeated one of no use.
        assert not azure.violations, azure.violations
        # Promise 9: no released pod went while its Deployment had no other.
        assert not self._gaps.violations, self._gaps.violations
        # Jobs were left to end, and the StatefulSet lost one replica at a time.
        assert not self._history.workloads.violations, self._history.workloads.violations
        # A request was Provisioned only with usable room for all its pods, and then stayed so.
        assert not self._history.requests.violations, self._history.requests.violations
        # And nothing was bought twice.
        while self._resizes and self._resizes[0][0] < len(azure.calls):
            index, size, justified = self._resizes.pop(0)
            if (call := azure.calls[index]).status == 200:
                added = call.capacity - size
                assert added <= justified, (
                    f"{call.pool} got {added} more VMs at {call.time}, where {justified} would "
                    f"do\n{self._world.describe()}"
                )

    def before_request(self, service, request):
        self._worker_calls += service == "azure"
        writes = (
            request.startswith(("PUT", "POST")) if service == "azure" else "eviction" in request
        )
        if writes or (request.startswith("PATCH") and "/pods/" in request):
            # Promise 7.
            silence = self._world.now - self._last_pass
            assert silence <= LAST_WRITE, f"{request} came {silence:.0f} s after the last pass"

    def _before_call(self, kind, pool):
        self._azure_calls += 1
        # Promise 1.
        assert self._azure_calls <= self._worker_calls, "something other than a worker called Azure"
        if kind == "resize":
            self._note_resize(pool)

    def _after_pass(self, leader, result):
        report, now = result.report, self._world.now
        self._last_pass = now
        self._history.outdated.after_pass(result)
        self._history.buffers.after_pass(report)
        if self._steering:
            self._steering.after_pass(leader)
        for name in self._world.tainted(DELETION_TAINT) if report.counts.being_deleted else ():
            self._tarnished[name] = now
        # Terminating pods hold their room, so they count.
        pods = Counter(
            pod["metadata"]["labels"]["app"] for pod in self._world.cluster.pods.values()
        )
        if expected := self._history.bursts.expected():
            terminating = Counter(
                pod["metadata"]["labels"]["app"]
                for pod in self._world.cluster.pods.values()
                if pod["metadata"].get("deletionTimestamp")
            )
            self._demand.append((now, pods | (expected + terminating)))
        (self._demand if report.pending_pods else self._load).append((now, pods))
        # Promise 6.
        assert report.summary
        assert sum(pods.count for pods in report.waiting) == report.pending_pods
        for operation in report.operations:
            assert operation.reason
            if result.permitted:
                assert now < operation.deadline + CLAIM_AND_SCAN, f"{operation} is overdue"

    def _note_resize(self, pool):
        history, world = self._history, self._world
        app = next(app for app, pools in history.apps.items() if pool in pools)
        recent = [pods[app] for at, pods in self._demand if at > world.now - LOOK_BACK]
        good = {each: sum(map(self._is_good, world.azure.vms(each))) for each in history.apps[app]}
        options = history.options
        # These buy while no pod is pending.
        requested = history.requests.nodes()
        if options.headroom or options.consolidate or options.replace_spot or requested:
            recent += [pods[app] for at, pods in self._load if at > world.now - LOOK_BACK]
        pods = max(recent, default=0)
        if history.daemon_set_was_enlarged or (options.headroom and pool == "blue"):
            pods *= PODS_PER_NODE  # A node may hold just one, or one may spoil it for headroom.
        wanted = history.most_nodes(app, pods, scheduled=True) + requested
        # A replacement is bought beside the nodes whose place it takes.
        serving = good[pool] if options.consolidate and pool == "spot" else sum(good.values())
        if options.headroom and pool == "spot" and not options.consolidate:
            serving -= self._blue_since_the_plan_for(pool)
        minimum = history.minimum[pool] + options.reserve([pool], scheduled=True)
        # Empty nodes of another pool are no use to this one's headroom.
        only_here = options.headroom if pool == "blue" else 0
        # Nor to a request for this pool, whose room the scheduler may have given to other pods.
        only_here = min(only_here + history.requests.nodes(pool), wanted - good[pool])
        justified = max(0, wanted - serving, minimum - good[pool], only_here)
        # An outdated node gets one new node, or one for each pod if no more fit.
        replacing = history.outdated.count(pool)
        replacing *= PODS_PER_NODE if history.daemon_set_was_enlarged else 1
        world.azure.purchase_judge.replaceable[pool] = replacing + requested
        justified = max(justified, replacing)
        staying = sum(vm.state != "Deleting" for vm in world.azure.vms(pool))
        size = max(world.azure.capacity(pool), staying)
        self._resizes.append((len(world.azure.calls), size, justified))

    def _blue_since_the_plan_for(self, pool):
        """Pods may take the headroom while their own order is late, and then it is bought again."""
        world = self._world
        operations = world.report.operations if world.leaders and world.report else ()
        plans = [op.created for op in operations if (op.kind, op.pool) == ("resize", pool)]
        planned = max(plans, default=world.now)
        return sum(vm.created > planned and self._is_good(vm) for vm in world.azure.vms("blue"))

    def _is_good(self, vm):
        """It runs pods or soon will, and has given the planner no reason to think otherwise."""
        world = self._world
        if (
            vm.vm_id in self.foreign
            or vm.state in ("Deleting", "Failed")
            or vm.power == "deallocated"
        ):
            return False
        if world.now < self._tarnished.get(vm.name, -math.inf) + LOOK_BACK:
            return False
        if (node := world.cluster.nodes.get(vm.name)) is None:
            return world.now < vm.created + YOUNG
        if (
            vm.name in self.refused_at
            and world.now >= self._first_refusal(vm) + SCHEDULER_PATIENCE - 1
        ):
            return False
        if vm.name in self._crowded:
            return False
        taints = {t["key"] for t in node["spec"].get("taints") or () if t["effect"] == "NoSchedule"}
        taints.discard("kubernetes.azure.com/scalesetpriority")
        taints.discard(RESERVATION_TAINT)
        if not taints and "pool" in node["metadata"]["labels"]:
            return True
        starting = taints <= _STARTUP_TAINTS and is_ready(node)
        return world.now < vm.created + (STARTUP_TIME if starting else YOUNG)

    def _first_refusal(self, vm):
        """Among its pool's nodes. One that joins them and is refused too gets no new patience."""
        azure = self._world.azure
        siblings = next(
            vms for vms in map(azure.vms, azure.pools()) if vm.name in [v.name for v in vms]
        )
        return min(self.refused_at.get(each.name, math.inf) for each in siblings)

    def _on_pod(self, old, new):
        is_agent = new and new["metadata"]["namespace"] == NODE_AGENT
        if is_agent and new["spec"]["containers"][0]["resources"]["requests"]["cpu"] != "10m":
            self._crowded.add(new["spec"].get("nodeName"))
