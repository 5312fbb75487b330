"""Starting and cancelling drains. `unneeded.py` chooses the nodes and their order."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from scaler.decisions.cluster.pool_vms import PoolVms
from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.moves.evictions import pods_by_owner
from scaler.decisions.moves.statefulsets import Turns, paces_on
from scaler.decisions.rules.eviction import drain_time, is_shutting_down, is_workload
from scaler.decisions.rules.statefulsets import longest_wait
from scaler.decisions.scale_down.blockers import node_in_backoff
from scaler.decisions.scale_down.disruption_limits import Disruptions
from scaler.decisions.scale_down.memory import ScaleDownMemory
from scaler.decisions.scale_down.replaced_nodes import ReplacedNodes
from scaler.decisions.scale_down.savings import NodeSavings
from scaler.decisions.scale_down.unneeded import Unneeded
from scaler.decisions.situation import Situation
from scaler.decisions.surge.choice import choose_surges
from scaler.model.disruption import ReplacementReason
from scaler.model.formats.durations import format_duration
from scaler.model.formats.words import counted
from scaler.model.marks import VOLUNTARY, RemovalReason
from scaler.model.operations import Drain, Operation, State
from scaler.model.report import VmState


def cancel_drains(situation: Situation, kept: Mapping[str, str]) -> Iterator[Operation]:
    for operation, drain in situation.snapshot.open(Drain):
        if why := kept.get(drain.vm.name):
            yield operation.ending(State.CANCELLED, why, situation.now)


def drains_of_backed_off_workloads(
    situation: Situation, memory: ScaleDownMemory
) -> Iterator[tuple[str, str]]:
    """Yields the drains that have yet to evict a workload that is now in back-off, and why."""
    if not (backoffs := memory.drain_backoffs.workloads):
        return
    for drain in (each for _, each in situation.snapshot.open(Drain) if not each.workloads):
        for pod in situation.snapshot.cluster.pods_on(drain.vm.name):
            backoff = backoffs.get(pod.workload)
            if backoff and situation.now < backoff.until and pod.uid in drain.pods:
                yield drain.vm.name, f"another drain of the pods of {pod.workload} was undone"


def drains_of_backed_off_nodes(
    situation: Situation, memory: ScaleDownMemory
) -> Iterator[tuple[str, str]]:
    """Yields the open drains whose node is in back-off, and why.

    Such a drain was undone while Redis did not answer, so it could not be cancelled then.
    """
    for _, drain in situation.snapshot.open(Drain):
        if verdict := node_in_backoff(drain.vm.name, memory.drain_backoffs, situation.now):
            yield drain.vm.name, verdict.message


def still_shutting_down(situation: Situation) -> Iterator[str]:
    """Yields the drained nodes on which a pod, such as a DaemonSet's, is in its grace period."""
    cluster = situation.snapshot.cluster
    for _, machine in situation.vms.having(VmState.DRAINED):
        if any(is_shutting_down(pod, situation.now) for pod in cluster.pods_on(machine.name)):
            yield machine.name


def start_drains(
    situation: Situation,
    memory: ScaleDownMemory,
    replaced: ReplacedNodes,
    due: Sequence[Unneeded],
    disruptions: Disruptions,
) -> Iterator[Operation]:
    """Yields drains, up to the limits on parallelism. Drained and deleting nodes do not count."""
    settings, now = situation.settings, situation.now
    running = [drain for _, drain in situation.snapshot.open(Drain)]
    savings = NodeSavings(situation)
    turns = Turns(situation, memory.moves.draining_at)
    for node in due:
        occupied = sum(bool(drain.pods) for drain in running)
        if len(running) >= settings.max_scale_down_parallelism:
            return
        if node.pods and occupied >= settings.max_drain_parallelism:
            continue
        most_empty = settings.max_empty_bulk_delete
        if not node.pods and most_empty is not None and len(running) - occupied >= most_empty:
            continue
        pool, name, voluntary = node.pool.pool, node.machine.name, node.why in VOLUNTARY
        if turns.wait(name):
            continue
        saving = (
            replaced.savings.get(name, 0.0) if name in replaced.nodes else savings.saving(node.pool)
        )
        if voluntary and not disruptions.admit(pool.name, name, saving):
            continue
        surges = choose_surges(node.pods, situation, running)
        turns.take(name, paces := paces_on(name, situation))
        drain = Drain(
            vm=node.machine.vm,
            why=node.why,
            pods=frozenset(pod.uid for pod in node.pods),
            surge=surges.chosen,
            not_surged=surges.excluded,
            consolidating=(pool.consolidate and voluntary) or node.why is RemovalReason.OUTDATED,
            replaced_for=_replaced_for(node, replaced, situation),
            saving_per_hour=saving if pool.consolidate and voluntary and node.pods else 0.0,
            paces=paces,
            owners=pods_by_owner(name, situation),
            repacking=name in memory.search.repacked,
            node_saving=saving,
            currency=situation.currency(pool.name),
        )
        running.append(drain)
        reason = _reason(node, memory, replaced, situation)
        if drain.saving_per_hour:
            reason += f"; saves {saving:.3f} {situation.currency(pool.name)} an hour"
        deadline = now + drain_time(situation.snapshot.cluster.pods_on(name), settings)
        deadline += settings.surge_timeout if drain.surge else 0.0
        deadline += longest_wait(paces, settings)
        yield situation.snapshot.new_operation(pool.name, drain, reason, deadline=deadline)


def broken_nodes(
    situation: Situation, memory: ScaleDownMemory, unstartable: Sequence[tuple[PoolVms, Machine]]
) -> Iterator[Unneeded]:
    """Returns the nodes that have registered and can never work."""
    broken = (*situation.vms.having(VmState.FAILED), *unstartable)
    return _idle_nodes(broken, RemovalReason.FAILED, situation, memory)


def outdated_stopped_nodes(
    situation: Situation, memory: ScaleDownMemory, names: Collection[str]
) -> Iterator[Unneeded]:
    stopped = situation.vms.having(VmState.STOPPED)
    outdated = [each for each in stopped if each[1].name in names]
    return _idle_nodes(outdated, RemovalReason.OUTDATED, situation, memory)


def _idle_nodes(
    vms: Sequence[tuple[PoolVms, Machine]],
    why: RemovalReason,
    situation: Situation,
    memory: ScaleDownMemory,
) -> Iterator[Unneeded]:
    cluster = situation.snapshot.cluster
    for pool, machine in vms:
        if (
            machine.node
            and not (machine.instance.protected or machine.node.scale_down_disabled)
            and machine.name not in situation.learned.outcomes.failed_drains
            and not node_in_backoff(machine.name, memory.drain_backoffs, situation.now)
            and not any(is_workload(pod, situation.now) for pod in cluster.pods_on(machine.name))
        ):
            yield Unneeded(pool, machine, (), why)


def _replaced_for(
    node: Unneeded, replaced: ReplacedNodes, situation: Situation
) -> ReplacementReason | None:
    if node.why is RemovalReason.OUTDATED:
        return situation.outdated[node.machine.name].reason
    return ReplacementReason.SAVING if node.machine.name in replaced.nodes else None


def _reason(
    node: Unneeded, memory: ScaleDownMemory, replaced: ReplacedNodes, situation: Situation
) -> str:
    name, now = node.machine.name, situation.now
    if node.why is RemovalReason.OUTDATED:
        moves = f", and {counted(len(node.pods), 'pod')} must move" if node.pods else ""
        return f"node {name} {situation.outdated[name].message}{moves}"
    if node.why is RemovalReason.FAILED:
        stopped = node.machine.state is VmState.STOPPED
        return f"node {name} " + ("would not start" if stopped else "got no pod range")
    if name in replaced.nodes and node.pods:
        moves = counted(len(node.pods), "pod moves", "pods move")
        return f"node {name} is replaced by {replaced.purchase}, and its {moves}"
    waited = format_duration(now - memory.search.unneeded_since[name])
    fit = counted(len(node.pods), "pod fits", "pods fit")
    moves = f", and its {fit} elsewhere" if node.pods else ""
    return f"node {name} has been {node.why.words} for {waited}{moves}"
