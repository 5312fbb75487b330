"""The stages of a replacement: proposed, ordered once it has stood long enough, then draining.

It has no operations of its own. Scale-up orders its new nodes, and scale-down confirms and drains
its old ones. If it is given up or forgotten, scale-down removes whichever nodes are unneeded.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec.structs import replace

from scaler.decisions.cluster.vm_startup import SETTLING_TIME
from scaler.decisions.replacement.plan import ORDERING_TIME, ReplacementBackoff, ReplacementPlan
from scaler.decisions.scale_down.disruption_limits import ban_on
from scaler.decisions.scale_down.holds import scale_down_holds
from scaler.decisions.scale_down.memory import Search
from scaler.decisions.scale_down.replaced_nodes import ReplacedNodes
from scaler.decisions.situation import Situation
from scaler.model.clock import HOUR
from scaler.model.codes import HoldCode, NodeCode
from scaler.model.disruption import ReplacementReason, Stage
from scaler.model.formats.durations import format_time
from scaler.model.report import Hold, VmState
from scaler.scheduling.placement.place_classes import OutOfTime

LONGEST_BACKOFF = 2 * HOUR
BACKOFF_MEMORY = 6 * HOUR

Backoffs = Mapping[str, ReplacementBackoff]
"""By the pool that was to supply the new nodes."""


class Finder(Protocol):
    """Finds nodes to replace, for one reason."""

    def propose(self, barred: Collection[str], out_of_time: OutOfTime) -> ReplacementPlan | None:
        """Returns a plan that takes no node from the `barred` pools, if there is one."""

    def check_again(
        self, plan: ReplacementPlan, out_of_time: OutOfTime
    ) -> ReplacementPlan | tuple[str, ...]:
        """Returns the plan as it would be made now, or else the nodes that are worth a new try."""


def advance(
    plan: ReplacementPlan | None,
    finders: Mapping[ReplacementReason, Finder],
    situation: Situation,
    search: Search,
    out_of_time: OutOfTime,
) -> ReplacementPlan | None:
    """Returns a new proposal if there is no plan, or the plan, ordered if its time has come."""
    if not finders or (plan and plan.reason not in finders):
        return plan
    holds = scale_down_holds(situation, urgent=bool(plan and plan.pool))
    # Timers run through a cooldown, as those of unneeded nodes do.
    barred = {pool for pool, hold in holds.items() if hold.code != HoldCode.COOLDOWN}
    # A replacement that a ban would leave idle is not worth buying.
    for after in (0.0, situation.settings.max_node_provision_time):
        barred.update(pool for pool in situation.pools if ban_on(pool, situation, after=after))
    if plan is None:
        proposals = (
            finder.propose(barred, out_of_time) for finder in dict.fromkeys(finders.values())
        )
        return next(filter(None, proposals), None)
    if stage_of(plan, situation) is not Stage.PROPOSED or situation.now < _due(plan, situation):
        return plan
    pools = _pools_of(plan, situation)
    if pools & barred:
        return None
    examined = all(name in search.verdicts for name in plan.nodes)
    if not examined or situation.settings.dry_run or pools & holds.keys():
        return plan
    fresh = finders[plan.reason].check_again(plan, out_of_time)
    if not isinstance(fresh, ReplacementPlan):
        return replace(plan, nodes=fresh) if fresh else None
    # Nodes that are on the way for other pods would be taken for the replacement.
    if any(situation.vms.pools[pool].on_the_way for pool in fresh.orders):
        return replace(fresh, since=plan.since)
    return replace(fresh, since=plan.since, ordered_at=situation.now, progress_at=situation.now)


def stage_of(plan: ReplacementPlan, situation: Situation) -> Stage:
    if plan.ordered_at is None:
        return Stage.PROPOSED
    ready = plan.all_new_nodes(situation.vms)
    if (plan.orders and not ready) or plan.awaits or _is_awaited(plan, situation):
        return Stage.ORDERED
    return Stage.DRAINING if situation.now >= _settled_at(plan, situation) else Stage.ORDERED


def replaced_nodes(plan: ReplacementPlan | None, situation: Situation) -> ReplacedNodes:
    if plan is None:
        return ReplacedNodes()
    stage, status = stage_of(plan, situation), plan.status
    if stage is Stage.PROPOSED:
        when = "" if plan.pool else f", from {format_time(_due(plan, situation))}"
        status = f"to be replaced by {plan.purchase}{when}"
    return ReplacedNodes(
        stage=stage,
        outdated=plan.nodes if plan.pool else (),
        nodes=plan.nodes,
        savings=plan.shares,
        purchase=plan.purchase,
        status=status,
        usable_at=max(plan.ordered_at or 0.0, _settled_at(plan, situation)),
        new_nodes=frozenset(node.name for node in plan.all_new_nodes(situation.vms)),
    )


def follow(
    plan: ReplacementPlan | None,
    backoffs: Backoffs,
    situation: Situation,
    search: Search,
    pool_holds: Mapping[str, Hold],
) -> tuple[ReplacementPlan | None, Backoffs]:
    """Returns the plan for the nodes that remain, or None if it is over, and the back-offs."""
    now = situation.now
    backoffs = {pool: each for pool, each in backoffs.items() if now < each.until + BACKOFF_MEMORY}
    unread = situation.learned.unread_since is not None or not situation.vms.pools
    if plan is None or (unread and now < _deadline(plan, situation)):
        return plan, backoffs
    plan, why_one_stays = _narrowed(plan, situation, search)
    if plan.ordered_at is None:
        return plan if plan.nodes else None, backoffs
    failure = _failure(plan, situation, why_one_stays)
    if plan.nodes and not failure:
        return plan.with_restarted(situation.vms), backoffs
    return None, _after_the_end(backoffs, plan, failure, situation, pool_holds)


def _due(plan: ReplacementPlan, situation: Situation) -> float:
    """Returns the time from which the plan may be ordered."""
    if plan.pool:
        return plan.since
    times = (situation.pools[pool].unneeded_time for pool in _pools_of(plan, situation))
    return plan.since + max(times, default=0.0)


def _settled_at(plan: ReplacementPlan, situation: Situation) -> float:
    """Returns when the new nodes that have joined will have finished starting."""
    ready = sorted(node.ready_changed for node in plan.all_new_nodes(situation.vms))
    last = max(ready[: sum(plan.orders.values()) + len(plan.spare)], default=0.0)
    most = situation.settings.max_node_startup_time if plan.pool else SETTLING_TIME
    return last + min(SETTLING_TIME, most)


def _pools_of(plan: ReplacementPlan, situation: Situation) -> set[str]:
    pool_of = situation.vms.pool_of
    return {pool_of[name] for name in plan.nodes if name in pool_of}


def _is_awaited(plan: ReplacementPlan, situation: Situation) -> bool:
    """Returns whether more of its new nodes may yet come."""
    ordering = situation.now <= (plan.ordered_at or 0) + ORDERING_TIME
    for name, count in plan.orders.items():
        pool = situation.vms.pools.get(name)
        if pool is None or (len(plan.new_nodes(pool)) < count and (ordering or pool.on_the_way)):
            return True
    return False


def _deadline(plan: ReplacementPlan, situation: Situation) -> float:
    settings = situation.settings
    patience = settings.max_node_provision_time + settings.max_node_startup_time + SETTLING_TIME
    if plan.pool and stage_of(plan, situation) is Stage.DRAINING:
        # The next batch takes over the new nodes, so a node that waits need not hold it up.
        patience = max(settings.unremovable_node_recheck_timeout, SETTLING_TIME)
        return max(plan.progress_at, _settled_at(plan, situation)) + patience
    return max(plan.progress_at, _due(plan, situation)) + patience


def _narrowed(
    plan: ReplacementPlan, situation: Situation, search: Search
) -> tuple[ReplacementPlan, str]:
    """Returns the plan without the nodes that have left or must stay, and why one must stay."""
    draining = {machine.name for _, machine in situation.vms.having(VmState.DRAINING)}
    nodes, stays, progress_at = [], "", plan.progress_at
    for name in plan.nodes:
        verdict = search.verdicts.get(name)
        if name in draining or (verdict and verdict.unneeded):
            nodes.append(name)
        elif verdict and verdict.code == NodeCode.WAITING_FOR_JOBS:
            continue  # No pool is to blame, and the node is closed to further Jobs.
        elif verdict:
            stays = f"node {name} stays: {verdict.message}"
        elif plan.ordered_at is not None:
            progress_at = situation.now
    # What was decided in this very pass has not gone out yet, and may now be too much.
    too_much = plan.ordered_at == situation.now and len(nodes) < len(plan.nodes)
    ordered_at = None if too_much else plan.ordered_at
    return replace(plan, nodes=tuple(nodes), ordered_at=ordered_at, progress_at=progress_at), stays


def _failure(plan: ReplacementPlan, situation: Situation, why_one_stays: str) -> str:
    """Returns why an ordered plan has failed, or "" if it has not."""
    if not plan.nodes:
        return "" if plan.has_removed_a_node else why_one_stays
    if plan.orders and not (_is_awaited(plan, situation) or plan.all_new_nodes(situation.vms)):
        return "no new node came"
    draining = any(each.name in plan.nodes for _, each in situation.vms.having(VmState.DRAINING))
    return "" if draining or situation.now <= _deadline(plan, situation) else "it took too long"


def _after_the_end(
    before: Backoffs,
    plan: ReplacementPlan,
    failure: str,
    situation: Situation,
    pool_holds: Mapping[str, Hold],
) -> Backoffs:
    """Returns the back-offs: none for a pool that delivered, and a longer one for any other."""
    backoffs, now = dict(before), situation.now
    for name in plan.orders:
        last, pool = backoffs.pop(name, None), situation.vms.pools.get(name)
        short = pool is not None and plan.lacking(pool) > 0
        # In a rollout, an old node that stays is tried again by itself.
        if short or (failure and not plan.pool):
            hold = pool_holds.get(name)
            why = hold.message if hold and short else failure or "too few new nodes came"
            first = situation.settings.initial_node_group_backoff_duration
            duration = min(2 * (last.duration if last else first), LONGEST_BACKOFF)
            backoffs[name] = ReplacementBackoff(why=why, until=now + duration, duration=duration)
    return backoffs
