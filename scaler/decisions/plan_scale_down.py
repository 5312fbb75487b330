"""The fourth step of a pass: which nodes to drain and delete, and which removals to undo."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from scaler.decisions.aks.operation_order import abort_overdue, waiting_their_turn
from scaler.decisions.moves.statefulsets import resized_statefulsets
from scaler.decisions.rules.eviction import protection
from scaler.decisions.scale_down.deletes import plan_deletions
from scaler.decisions.scale_down.disruption_limits import Disruptions, ban_on
from scaler.decisions.scale_down.drain_backoff import SHORTEST
from scaler.decisions.scale_down.drains import (
    broken_nodes,
    cancel_drains,
    drains_of_backed_off_nodes,
    drains_of_backed_off_workloads,
    outdated_stopped_nodes,
    start_drains,
    still_shutting_down,
)
from scaler.decisions.scale_down.evicted_pods import follow_evicted_pods
from scaler.decisions.scale_down.holds import hold_that_undoes, no_removals, scale_down_holds
from scaler.decisions.scale_down.memory import ScaleDownMemory, Search
from scaler.decisions.scale_down.node_taints import abandoned_removals, soft_taints, undo_removals
from scaler.decisions.scale_down.replaced_nodes import ReplacedNodes
from scaler.decisions.scale_down.result import ScaleDown
from scaler.decisions.scale_down.settling import follow_workloads
from scaler.decisions.scale_down.stopped_vms import would_not_start
from scaler.decisions.scale_down.unneeded import Unneeded, UnneededSearch
from scaler.decisions.scale_down.waits import close_nodes, follow_moves
from scaler.decisions.scale_up.pending_pods import displaced_pods
from scaler.decisions.scale_up.result import ScaleUp
from scaler.decisions.situation import Situation
from scaler.decisions.surge.choice import drains_that_need_a_surge
from scaler.decisions.surge.strays import give_back_strays
from scaler.model.marks import VOLUNTARY, NodeEdit, RemovalReason
from scaler.model.operations import Drain
from scaler.model.report import Hold, VmState
from scaler.scheduling.placement.place_classes import OutOfTime


def plan_scale_down(
    situation: Situation,
    scale_up: ScaleUp,
    replaced: ReplacedNodes,
    memory: ScaleDownMemory,
    out_of_time: OutOfTime,
) -> tuple[ScaleDown, ScaleDownMemory]:
    consumers = (situation.snapshot.cluster.pods[key] for key in situation.held_consumers)
    successors, memory = follow_evicted_pods(situation, memory, [*scale_up.pending, *consumers])
    memory = replace(memory, settling=follow_workloads(memory.settling, situation))
    moves = follow_moves(memory.moves, replaced, situation)
    reclaimed = {name: at for name, at in memory.reclaimed_until.items() if situation.now < at}
    reclaimed |= dict.fromkeys(scale_up.reclaimed, situation.now + SHORTEST)
    memory = replace(memory, moves=moves, reclaimed_until=reclaimed)
    kept = {
        **abandoned_removals(situation),
        **dict(_no_longer_allowed(situation)),
        **dict(drains_of_backed_off_nodes(situation, memory)),
        **dict(drains_of_backed_off_workloads(situation, memory)),
        **dict(drains_that_need_a_surge(situation)),
        **dict(resized_statefulsets(situation)),
        **replaced.needed_back,
        **scale_up.reclaimed,
        **successors.needed_back,
    }
    holds = scale_down_holds(situation)
    search = Search()
    due: list[Unneeded] = []
    if situation.settings.scale_down_enabled:
        searching = UnneededSearch(situation, memory, scale_up, replaced)
        search, due = searching.run(out_of_time)
        moves = replace(moves, efforts=searching.efforts.known)
    bans = {name: ban for name in situation.vms.pools if (ban := ban_on(name, situation))}
    moves, closings = close_nodes(moves, search, replaced, scale_up, holds | bans, situation)
    memory = replace(memory, search=search, moves=moves)
    disruptions = Disruptions(situation, situation.learned.outcomes.stuck)
    forbidden = no_removals(situation) is not None
    # Pods that scale-up had no time for may need what looks idle.
    due = [] if scale_up.unfinished else _not_held(due, holds, situation, scale_up)
    due = [node for node in due if node.machine.name not in replaced.not_yet]
    if successors.workloads:
        due = [n for n in due if not any(pod.workload in successors.workloads for pod in n.pods)]
    unstartable = list(would_not_start(situation, scale_up.contention))
    due = [*broken_nodes(situation, memory, unstartable), *due]
    stopped = replaced.stopped.difference(node.machine.name for node in due)
    due += outdated_stopped_nodes(situation, memory, stopped)
    not_deleted = kept.keys() | successors.unsettled | waiting_their_turn(situation, scale_up)
    not_deleted.update(still_shutting_down(situation), replaced.not_deleted)
    operations = [
        *cancel_drains(situation, kept),
        *(() if forbidden else start_drains(situation, memory, replaced, due, disruptions)),
        *plan_deletions(situation, unstartable, replaced.stopped, not_deleted, forbidden=forbidden),
        *give_back_strays(situation.snapshot),
        *abort_overdue(situation, scale_up),
    ]
    avoided = {*replaced.avoided, *replaced.kept_for_later}
    if scale_up.requests.booked and (search.receiving or displaced_pods(situation)):
        # The scheduler prefers empty nodes, so evicted pods would take the booked room.
        avoided.update(scale_up.requests.booked)
    edits: list[NodeEdit] = [
        *undo_removals(situation, kept),
        *closings,
        *soft_taints(situation, search, avoided),
    ]
    scale_down = ScaleDown(
        operations=operations, edits=edits, holds=bans | holds, disruptions=disruptions.report()
    )
    waits = {
        n: replace(search.verdicts[n], message=why)
        for n, why in disruptions.waiting.items()
        if n in search.verdicts
    }
    if waits:
        memory = replace(memory, search=replace(search, verdicts={**search.verdicts, **waits}))
    return scale_down, memory


def _not_held(
    due: list[Unneeded], holds: Mapping[str, Hold], situation: Situation, scale_up: ScaleUp
) -> list[Unneeded]:
    given_back = scale_up.requests.given_back
    any_urgent = situation.outdated or given_back
    urgent_holds = scale_down_holds(situation, urgent=True) if any_urgent else holds

    def is_held(node: Unneeded) -> bool:
        is_urgent = node.why is RemovalReason.OUTDATED or node.machine.name in given_back
        return node.pool.name in (urgent_holds if is_urgent else holds)

    return [node for node in due if not is_held(node)]


def _no_longer_allowed(situation: Situation) -> Iterator[tuple[str, str]]:
    """Yields each removal that must now be undone, and why. That of a failed VM always goes on."""
    whys = {drain.vm.name: drain.why for _, drain in situation.snapshot.open(Drain)}
    for pool, machine in situation.vms.having(VmState.DRAINING, VmState.DRAINED):
        why = machine.removal.why if machine.removal else whys.get(machine.name)
        if why is not RemovalReason.FAILED and (hold := hold_that_undoes(pool.name, situation)):
            yield machine.name, hold.message
        elif why in VOLUNTARY and (node := machine.node):
            protectable = pool.pool.consolidate or why is RemovalReason.OUTDATED
            # One that is empty already has had its disruption, so a ban would save nothing.
            if machine.state is VmState.DRAINING and (ban := ban_on(pool.name, situation)):
                yield node.name, ban.message
            elif protectable and (verdict := protection(node, (), situation.now)):
                yield node.name, verdict.message
