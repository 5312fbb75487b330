"""The search for nodes that the cluster can do without, given the removals already planned."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from scaler.decisions.cluster.pool_vms import PoolVms
from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.moves.effort import Efforts
from scaler.decisions.moves.jobs import Awaited, JobWaits, without_jobs
from scaler.decisions.moves.statefulsets import Turns
from scaler.decisions.rules import eviction as rules
from scaler.decisions.rules.utilization import too_full
from scaler.decisions.scale_down.blockers import find_blocker, just_reclaimed, node_in_backoff
from scaler.decisions.scale_down.care import Care, care_for, not_replaced_yet
from scaler.decisions.scale_down.floors import Floors
from scaler.decisions.scale_down.memory import NO_PLACE, ScaleDownMemory, Search, Unmovable
from scaler.decisions.scale_down.order import Candidate, in_order_of_saving
from scaler.decisions.scale_down.remaining_room import simulate_remaining_room
from scaler.decisions.scale_down.replaced_nodes import ReplacedNodes, why_not_yet
from scaler.decisions.scale_down.stopped_vms import surplus
from scaler.decisions.scale_up.demand import DemandKind
from scaler.decisions.scale_up.result import ScaleUp
from scaler.decisions.simulations import pods_to_move
from scaler.decisions.situation import Situation
from scaler.model.codes import NodeCode
from scaler.model.disruption import Stage
from scaler.model.formats.durations import format_time
from scaler.model.marks import CANDIDATE_TAINT, RemovalReason
from scaler.model.nodes import Node
from scaler.model.pods import Pod
from scaler.model.report import NodeVerdict, VmState
from scaler.scheduling.placement.place_classes import OutOfTime
from scaler.scheduling.placement.simulation import Simulation

LEAST_EXAMINED = 20
LEAST_SIMULATIONS = 2
"""However late it is, each list goes on until this many nodes are examined, or simulated."""


class Unneeded(Struct, frozen=True):
    pool: PoolVms
    machine: Machine
    pods: Sequence[Pod]
    why: RemovalReason


class UnneededSearch:
    def __init__(
        self,
        situation: Situation,
        memory: ScaleDownMemory,
        scale_up: ScaleUp,
        replaced: ReplacedNodes,
    ) -> None:
        self._situation = situation
        self._cluster, self._settings = situation.snapshot.cluster, situation.settings
        self._now = situation.now
        self._memory = memory
        self._before = memory.search
        self._scale_up = scale_up
        self._expecting = scale_up.expecting_pods
        self._replaced = replaced
        self._with_headroom = set(scale_up.provision(DemandKind.HEADROOM).node_of.values())
        self._destinations: dict[str, frozenset[str]] = {}
        self._headroom_avoided = frozenset(self._before.unneeded_since)
        self._emptied: list[str] = []
        self._simulations = 0
        self._verdicts: dict[str, NodeVerdict] = {}
        self._since: dict[str, float] = {}
        self._due: list[Unneeded] = []
        self._put_off = set(self._before.put_off)
        self._repacked = set(self._before.repacked)
        self._waiting_for_jobs = set(self._before.waiting_for_jobs)
        self._jobs = JobWaits(situation, memory.moves)
        self._turns = Turns(situation, memory.moves.draining_at)
        self.efforts = Efforts(situation, memory.moves.efforts)
        self._unmovable = {n: u for n, u in self._before.unmovable.items() if self._now < u.until}

    def run(self, out_of_time: OutOfTime) -> tuple[Search, list[Unneeded]]:
        """Returns the search so far, and the nodes that are due, each confirmed in this pass."""
        waiting_since = self._before.unneeded_since
        empty: list[Candidate] = []
        known: list[Candidate] = []
        others: list[Candidate] = []
        put_off: list[Candidate] = []
        replaced: list[Candidate] = []
        outdated: dict[str, Candidate] = {}
        for candidate in self._candidates():
            name = candidate[2].name
            pods = self._cluster.pods_on(name)
            if name in self._replaced.outdated:
                outdated[name] = candidate
            elif not any(rules.needs_place(pod, self._settings, self._now) for pod in pods):
                empty.append(candidate)
            elif name in self._replaced.nodes:
                replaced.append(candidate)
            elif name in self._before.put_off or self._may_wait_for_jobs(candidate[0], name):
                put_off.append(candidate)
            else:
                (known if name in waiting_since else others).append(candidate)

        found = {name: index for index, name in enumerate(waiting_since)}

        def seniority(candidate: Candidate) -> tuple[bool, bool, float, int, str]:
            pool, machine, node = candidate
            # A node whose drains were undone goes last, or it would block those of its workloads.
            undone = node.name in self._memory.drain_backoffs.nodes
            since = waiting_since.get(node.name, self._now)
            # Whether workloads stay spread out depends on the order, so that is kept.
            keeps_order = pool.pool.consolidate or self._settings.steer
            turn = found.get(node.name, len(found)) if keeps_order else 0
            return machine.state is VmState.READY, undone, since, turn, node.name

        # At a pool's minimum, an empty node would otherwise leave in place of an outdated one.
        for name in filter(outdated.__contains__, self._replaced.outdated):
            self._examine_replaced(*outdated[name])
        # Empty nodes go first, so that no pod is planned onto one.
        in_use = self._with_headroom if len(self._situation.headroom) > 1 else ()
        for candidate in sorted(empty, key=lambda each: (each[2].name in in_use, seniority(each))):
            self._examine(*candidate)
        # The replacement was bought for these, so they have the first claim on it.
        replaced.sort(key=lambda candidate: self._replaced.nodes.index(candidate[2].name))
        for candidate in replaced:
            self._examine_replaced(*candidate)
        known.sort(key=seniority)
        others = in_order_of_saving(others, self._situation, waiting_since, self.efforts)
        # A node that waits must not take the room of one that could go.
        put_off.sort(key=lambda each: len(self._cluster.pods_on(each[2].name)))
        others += sorted(put_off, key=lambda each: each[2].name not in waiting_since)
        in_known, in_others = self._before.cursors
        in_known = self._examine_in_turn(known, in_known, out_of_time)
        in_others = self._examine_in_turn(others, in_others, out_of_time)
        search = Search(
            verdicts=self._verdicts,
            unneeded_since=self._since,
            unmovable=self._unmovable,
            destinations=self._destinations,
            headroom_avoided=self._headroom_avoided,
            # Kept once a node has lost its turn, or two that both wait would take it in turns.
            put_off=frozenset(self._put_off & self._verdicts.keys()),
            repacked=frozenset(self._repacked & self._since.keys()),
            waiting_for_jobs=frozenset(self._waiting_for_jobs & self._since.keys()),
            cursors=(in_known, in_others),
        )
        return search, self._due

    def _may_wait_for_jobs(self, pool: PoolVms, name: str) -> bool:
        patient = pool.pool.consolidate or self._settings.wait_for_jobs
        return (patient or name in self._memory.moves.closed) and self.efforts.of(name).has_jobs

    def _candidates(self) -> Iterator[Candidate]:
        states = VmState.READY, VmState.UNREADY, VmState.STOPPED
        for pool, machine in self._situation.vms.having(*states):
            if node := machine.node:
                if verdict := self._exemption(pool, machine, node):
                    self._verdicts[node.name] = verdict
                else:
                    yield pool, machine, node

    def _exemption(self, pool: PoolVms, machine: Machine, node: Node) -> NodeVerdict | None:
        if node.annotations and node.scale_down_disabled:
            message = "it has scale-down-disabled=true"
            return NodeVerdict(NodeCode.SCALE_DOWN_DISABLED_ANNOTATION, message)
        if machine.instance.protected:
            return NodeVerdict(NodeCode.INSTANCE_PROTECTED, "its VM has instance protection")
        if verdict := node_in_backoff(node.name, self._memory.drain_backoffs, self._now):
            return verdict
        if failure := self._situation.learned.outcomes.failed_drains.get(node.name):
            message = f"its last drain failed: {failure.message}"
            return NodeVerdict(NodeCode.RECENTLY_UNREMOVABLE, message)
        if request := self._scale_up.requests.booked.get(node.name):
            return NodeVerdict(NodeCode.BOOKED, f"it has room for ProvisioningRequest {request}")
        if node.name in self._replaced.new_nodes:
            old = "outdated nodes" if self._replaced.outdated else "nodes that cost more"
            return NodeVerdict(NodeCode.REPLACEMENT, f"it is to take the pods of {old}")
        if node.name in self._expecting and node.name not in self._replaced.nodes:
            return NodeVerdict(NodeCode.PODS_ARRIVING, "pending pods are about to run on it")
        if machine.state is VmState.READY:
            return None
        if machine.state is VmState.STOPPED and machine.instance.vm_id not in self._surplus:
            message = "it is kept stopped, to be started when needed"
            return NodeVerdict(NodeCode.DEALLOCATED, message)
        if not self._settings.scale_down_unready_enabled:
            message = "--scale-down-unready-enabled is false"
            return NodeVerdict(NodeCode.SCALE_DOWN_UNREADY_DISABLED, message)
        return None

    def _examine_in_turn(
        self, candidates: list[Candidate], cursor: int, out_of_time: OutOfTime
    ) -> int:
        """Returns where to go on next time. Nodes that are not reached keep their last verdict."""
        start = cursor if cursor < len(candidates) else 0
        turns = candidates[start:] + candidates[:start]
        enough_simulations = self._simulations + LEAST_SIMULATIONS
        for count, candidate in enumerate(turns):
            progressed = count >= LEAST_EXAMINED or self._simulations >= enough_simulations
            if progressed and out_of_time():
                before, names = self._before, [node.name for _, _, node in turns[count:]]
                self._verdicts |= {n: before.verdicts[n] for n in names if n in before.verdicts}
                since, destinations = before.unneeded_since, before.destinations
                self._since |= {n: since[n] for n in names if n in since}
                self._destinations |= {n: destinations[n] for n in names if n in destinations}
                return (start + count) % len(turns)
            self._examine(*candidate)
        return 0

    def _examine(self, pool: PoolVms, machine: Machine, node: Node) -> None:
        verdict = self._objection(pool, machine, node)
        if verdict is None:
            needing = pods_to_move(node.name, self._situation)
            awaited = self._awaited(pool, machine, node)
            staying = {pod.uid for pod in awaited.pods}
            movable = [pod for pod in needing if pod.uid not in staying]
            verdict = self._floors.refusal(pool, machine, movable)
            if verdict and not needing and node.name in self._with_headroom:
                # This code brings the soft taint, without which evicted pods would land here.
                message = f"it holds headroom; {verdict.message}"
                verdict = NodeVerdict(NodeCode.KEPT_FOR_HEADROOM, message)
            care = care_for(pool, machine, needing, self._situation, self._memory)
            verdict = verdict or care.objection
            verdict = verdict or self._move_pods(node, needing, keep_spread=care.keep_spread)
            if verdict is None:
                self._floors.spend(pool, machine, movable)
                verdict = self._run_timer(pool, machine, node, needing, care, awaited)
            elif verdict.code in NO_PLACE and pool.pool.consolidate:
                verdict = not_replaced_yet(needing, self._situation, self._memory) or verdict
        self._verdicts[node.name] = verdict

    def _examine_replaced(self, pool: PoolVms, machine: Machine, node: Node) -> None:
        """Count the node as unneeded while its replacement comes, and until its turn to drain."""
        verdict = just_reclaimed(node.name, self._memory) or self._objection(pool, machine, node)
        if verdict is None:
            needing = pods_to_move(node.name, self._situation)
            awaited = self._jobs.awaited(node, needing)
            if awaited and not self._replaced.waits_for_jobs(self._now):
                self._verdicts[node.name] = self._jobs.before_replacement(node, awaited)
                return
            # A rollout's new nodes will make up the minimum.
            if self._replaced.may_drain or not self._replaced.outdated:
                verdict = self._floors.refusal(pool, machine, ())
            if self._replaced.stage is Stage.PROPOSED and self._replaced.savings.get(node.name):
                verdict = verdict or not_replaced_yet(needing, self._situation, self._memory)
            if self._replaced.may_drain:
                self._unmovable.pop(node.name, None)
                keep_spread = bool(self._replaced.savings.get(node.name))
                verdict = verdict or self._move_pods(node, needing, keep_spread=keep_spread)
        if verdict is None:
            self._since[node.name] = self._unneeded_since(node)
            wait = self._floors.refusal_for_pods(needing)
            self._waiting_for_jobs.discard(node.name)
            if awaited:
                self._waiting_for_jobs.add(node.name)
                wait = NodeVerdict(
                    NodeCode.UNNEEDED, f"it goes once {self._jobs.words(node, awaited)}"
                )
            elif self._replaced.may_drain and (turn := self._turns.wait(node.name)):
                wait = NodeVerdict(NodeCode.UNNEEDED, turn)
            due = self._replaced.may_drain and not wait and node.name not in self._expecting
            self._floors.spend(pool, machine, needing if due else ())
            if due:
                self._due.append(Unneeded(pool, machine, needing, self._replaced.removal_reason))
            message = self._replaced.status + (f"; {wait.message}" if wait else "")
            verdict = NodeVerdict(NodeCode.UNNEEDED, message, unneeded=True)
        self._verdicts[node.name] = verdict

    def _awaited(self, pool: PoolVms, machine: Machine, node: Node) -> Awaited:
        pods = self._cluster.pods_on(node.name)
        if not (awaited := self._jobs.awaited(node, pods)):
            return Awaited()
        if machine.state is VmState.READY and (
            node.name in self._replaced.nodes
            or node.name in self._repacked
            or self._jobs.is_patient(node, awaited)
            or (pool.pool.consolidate and self._too_full(node, pods, pool))
        ):
            return Awaited(awaited, closes=True)
        return Awaited(list(filter(rules.runs_to_completion, awaited)))

    def _objection(self, pool: PoolVms, machine: Machine, node: Node) -> NodeVerdict | None:
        """Returns what keeps the node even if its pods fit elsewhere."""
        pods = self._cluster.pods_on(node.name)
        if node.name in self._replaced.outdated:
            verdict = rules.protection(node, pods, self._now)
        elif pool.pool.consolidate and machine.state is VmState.READY:
            not_yet = why_not_yet(node, self._situation)
            if not_yet and (full := self._too_full(node, pods, pool)):
                return NodeVerdict(full.code, f"{full.message}, and it is {not_yet}")
            verdict = rules.protection(node, pods, self._now)
        else:
            verdict = self._too_full(node, pods, pool)
        if verdict:
            return verdict
        pods = without_jobs(pods, self._awaited(pool, machine, node).pods)
        was_unneeded = node.name in self._before.unneeded_since
        verdict = find_blocker(node, pods, self._situation, self._memory.drain_backoffs)
        return verdict or self._turns.blocker(node.name, was_unneeded=was_unneeded)

    def _too_full(self, node: Node, pods: Collection[Pod], pool: PoolVms) -> NodeVerdict | None:
        devices = self._situation.devices.use
        return too_full(node, pods, pool.pool, self._settings, self._now, devices)

    def _move_pods(
        self, node: Node, pods: Sequence[Pod], *, keep_spread: bool
    ) -> NodeVerdict | None:
        if not pods and self._situation.headroom:
            return self._move_headroom(node.name)
        if not pods:
            self._emptied.append(node.name)
            return None
        movable = [pod for pod in pods if not rules.runs_to_completion(pod)]
        uids = frozenset(pod.uid for pod in movable)
        tried = self._unmovable.get(node.name)
        if tried is None or tried.pods != uids or (tried.crowded and not keep_spread):
            self._simulations += 1
            tainted = self._tainted
            moved = self._simulation.move_off(node.name, movable, tainted, keep_spread=keep_spread)
            if isinstance(moved, Mapping):
                self._destinations[node.name] = frozenset(moved.values())
                return None
            until = self._now + self._settings.unremovable_node_recheck_timeout
            how = (moved.how, moved.strands) if moved else ("", False)
            tried = self._unmovable[node.name] = Unmovable(uids, until, *how)
        again = f"next check at {format_time(tried.until)}"
        if tried.crowded:
            code = NodeCode.NO_PLACE_TO_MOVE_PODS if tried.strands else NodeCode.KEPT_FOR_SPREAD
            return NodeVerdict(code, f"without it, {tried.crowded}; {again}")
        what = "its pods and the headroom" if self._situation.headroom else "its pods"
        message = f"{what} do not fit on the nodes that stay; {again}"
        return NodeVerdict(NodeCode.NO_PLACE_TO_MOVE_PODS, message)

    def _move_headroom(self, name: str) -> NodeVerdict | None:
        unneeded, earlier = self._before.unneeded_since, self._before.headroom_avoided
        if self._simulation.move_off(name, (), unneeded) is not None:
            return None
        # The packing depends on which nodes were unneeded, and that depends on this verdict.
        # Without this second try, two nodes could be the unneeded one in turns, in every pass.
        if earlier != unneeded.keys() and self._simulation.move_off(name, (), earlier) is not None:
            self._headroom_avoided = earlier
            return None
        message = "it holds headroom that no other node has room for"
        return NodeVerdict(NodeCode.KEPT_FOR_HEADROOM, message)

    def _run_timer(
        self,
        pool: PoolVms,
        machine: Machine,
        node: Node,
        pods: Sequence[Pod],
        care: Care,
        awaited: Awaited,
    ) -> NodeVerdict:
        since = self._since[node.name] = self._unneeded_since(node)
        self._put_off.discard(node.name)
        self._waiting_for_jobs.discard(node.name)
        if care.repacking:
            self._repacked.add(node.name)
        ready = machine.state is VmState.READY
        goes_at = since + (pool.pool.unneeded_time if ready else pool.pool.unready_time)
        if node.name in self._scale_up.requests.given_back:
            goes_at = max(since, self._memory.reclaimed_until.get(node.name, since))
        message = f"unneeded since {format_time(since)}; may go from {format_time(goes_at)}"
        if awaited.pods:
            message += f", once {self._jobs.words(node, awaited.pods)}"
            if awaited.closes:
                # It has no claim on other nodes' room, which would keep them from going.
                self._destinations.pop(node.name, None)
                self._waiting_for_jobs.update([node.name] if self._now >= goes_at else ())
        elif wait := care.wait(since):
            message += f", but {wait}"
            self._put_off.add(node.name)
        elif self._now >= goes_at and (turn := self._turns.wait(node.name)):
            message += f", but {turn}"
        elif self._now >= goes_at:
            why = RemovalReason.UNDERUTILIZED if pods else RemovalReason.EMPTY
            self._due.append(Unneeded(pool, machine, pods, why if ready else RemovalReason.UNREADY))
        return NodeVerdict(NodeCode.UNNEEDED, message, unneeded=True)

    def _unneeded_since(self, node: Node) -> float:
        if node.name in self._before.verdicts:
            return self._before.unneeded_since.get(node.name, self._now)
        # The soft taint carries the timer across a restart.
        taint = node.taint(CANDIDATE_TAINT)
        if taint and taint.value.isdecimal() and len(taint.value) < 20:
            since = min(float(taint.value), self._now)
            if self._now - since < self._settings.node_deletion_candidate_ttl:
                return since
        return self._now

    @cached_property
    def _tainted(self) -> Collection[str]:
        return {*self._before.unneeded_since, *self._memory.moves.closed}

    @cached_property
    def _surplus(self) -> set[str]:
        return {vm for pool in self._situation.vms.pools.values() for vm in surplus(pool)}

    @cached_property
    def _floors(self) -> Floors:
        return Floors(self._situation)

    @cached_property
    def _simulation(self) -> Simulation:
        return simulate_remaining_room(
            self._situation, self._scale_up, self._replaced, self._emptied
        )
