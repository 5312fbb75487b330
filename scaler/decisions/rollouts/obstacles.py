"""What keeps a pool's rollout from its next batch, and what keeps one node out of it."""

from collections.abc import Mapping

from scaler.decisions.cluster.pool_vms import PoolVms
from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.moves.jobs import JobWaits, without_jobs
from scaler.decisions.moves.statefulsets import Turns
from scaler.decisions.replacement.life_cycle import Backoffs
from scaler.decisions.rollouts.canary import unready_successors
from scaler.decisions.rules import eviction as rules
from scaler.decisions.scale_down.blockers import find_blocker, node_in_backoff
from scaler.decisions.scale_down.disruption_limits import ban_on
from scaler.decisions.scale_down.floors import Floors
from scaler.decisions.scale_down.holds import scale_down_holds
from scaler.decisions.scale_down.memory import ScaleDownMemory
from scaler.decisions.scale_up.result import ScaleUp
from scaler.decisions.simulations import pods_to_move
from scaler.decisions.situation import Situation
from scaler.model.clock import MINUTE
from scaler.model.codes import HoldCode, NodeCode
from scaler.model.disruption import ReplacementReason
from scaler.model.formats.durations import format_time
from scaler.model.formats.words import counted
from scaler.model.nodes import Node
from scaler.model.operations import Delete
from scaler.model.report import Hold, NodeVerdict, VmState
from scaler.model.rollouts.records import Canary, Rollout

DELETE_WAIT = 3 * MINUTE
"""A delete that takes longer may be stuck, and is not waited for."""


def rollout_holds(rollouts: Mapping[str, Rollout], situation: Situation) -> dict[str, Hold]:
    """Returns why some pools may replace no node at all just now."""
    if not rollouts:
        return {}
    holds, found = scale_down_holds(situation, urgent=True), {}
    for pool in rollouts.keys() & situation.vms.pools.keys():
        stop = rollouts[pool].stop
        hold = (
            (stop and Hold(code=HoldCode.ROLLOUT_STOPPED, message=stop.why))
            or holds.get(pool)
            or ban_on(pool, situation)
            or _ban_ahead(pool, situation)
        )
        if hold:
            found[pool] = hold
    return found


def _ban_ahead(pool: str, situation: Situation) -> Hold | None:
    if ban := ban_on(pool, situation, after=situation.settings.max_node_provision_time):
        message = f"before a new node would be ready, {ban.message}"
        return Hold(code=ban.code, message=message, until=ban.until)
    return None


def canary_hold(canary: Canary, situation: Situation) -> Hold:
    if pod := next(unready_successors(canary, situation), None):
        message = f"the rest follow once pod {pod.key}, moved from {canary.old}, is Ready"
    else:
        message = f"the rest follow once the pods of {canary.old} have moved and are Ready"
    return Hold(code=HoldCode.CANARY, message=message)


def purchase_hold(
    pool: PoolVms, situation: Situation, scale_up: ScaleUp, backoffs: Backoffs
) -> Hold | None:
    """Returns why no node may be added to the pool for a replacement, limits aside."""
    name, backoff = pool.name, backoffs.get(pool.name)
    if hold := scale_up.holds.pools.get(name):
        return hold
    if backoff and situation.now < backoff.until:
        message = f"the last replacement failed ({backoff.why}); next try at "
        message += format_time(backoff.until)
        return Hold(code=HoldCode.REPLACEMENT_FAILED, message=message, until=backoff.until)
    if limit := scale_up.contention.shared.get(name):
        return Hold(code=HoldCode.PODS_FIRST, message=f"pending pods wait for {limit}")
    if pool.on_the_way:
        message = f"it waits for {counted(pool.on_the_way, 'node')} on the way in pool {name}"
        return Hold(code=HoldCode.PODS_FIRST, message=message)
    deleting = any(operation.pool == name for operation, _ in situation.snapshot.open(Delete))
    if starts_any_stopped_vm(pool):
        deleting |= any(each.name in situation.outdated for each in pool.having(VmState.STOPPED))
    # The order would wait behind the delete until its time had run out.
    if pool.pool.one_operation_at_a_time and (deleting or pool.count(VmState.DRAINED)):
        return Hold(code=HoldCode.POOL_BUSY, message=f"AKS must first delete VMs of pool {name}")
    if _is_just_deleting(pool, situation):
        return Hold(code=HoldCode.POOL_BUSY, message=f"pool {name} must first delete VMs")
    return None


def _is_just_deleting(pool: PoolVms, situation: Situation) -> bool:
    """Returns whether a resize now might also replace VMs that Azure is deleting."""
    began = [op.created for op, _ in situation.snapshot.open(Delete) if op.pool == pool.name]
    drained = pool.having(VmState.DRAINED)
    began += [each.removal.since if each.removal else situation.now for each in drained]
    return any(situation.now < time + DELETE_WAIT for time in began)


def starts_any_stopped_vm(pool: PoolVms) -> bool:
    """Returns whether AKS would meet an order by starting stopped VMs of its own choice."""
    agent = pool.members.scale_set.agent_pool
    return agent is not None and agent.deallocates


def node_blocker(
    machine: Machine,
    node: Node,
    situation: Situation,
    memory: ScaleDownMemory,
    floors: Floors,
    turns: Turns,
) -> NodeVerdict | None:
    """Returns what would keep the node even if a new one were there."""
    now, pods = situation.now, situation.snapshot.cluster.pods_on(node.name)
    if node.scale_down_disabled:
        message = "it has scale-down-disabled=true"
        return NodeVerdict(NodeCode.SCALE_DOWN_DISABLED_ANNOTATION, message)
    if machine.instance.protected:
        return NodeVerdict(NodeCode.INSTANCE_PROTECTED, "its VM has instance protection")
    if (last := memory.search.verdicts.get(node.name)) and last.code is NodeCode.BOOKED:
        return last
    if failure := situation.learned.outcomes.failed_drains.get(node.name):
        message = f"its last drain failed: {failure.message}"
        return NodeVerdict(NodeCode.RECENTLY_UNREMOVABLE, message)
    if node.cordoned and situation.outdated[node.name].reason is not ReplacementReason.REQUEST:
        return NodeVerdict(NodeCode.CORDONED, "it is cordoned, so someone else is at work on it")
    jobs, backoffs = JobWaits(situation, memory.moves), memory.drain_backoffs
    awaited = jobs.awaited(node, pods)
    moving = without_jobs(pods_to_move(node.name, situation), awaited)
    verdict = (
        node_in_backoff(node.name, backoffs, now)
        or rules.protection(node, pods, now)
        or find_blocker(node, without_jobs(pods, awaited), situation, backoffs)
        or turns.blocker(node.name, was_unneeded=False)
        or floors.refusal_for_pods(moving)
    )
    if verdict is None and awaited:
        return jobs.before_replacement(node, awaited)
    # A new node that was bought now would be idle until the StatefulSet is ready.
    if verdict is None and (wait := turns.wait(node.name)):
        return NodeVerdict(NodeCode.STATEFULSET_WAITS, wait, unneeded=True)
    return verdict
