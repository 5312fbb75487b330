"""Why a pool may not scale down just now. Unneeded timers keep running meanwhile."""

from collections.abc import Iterator, Mapping

from scaler.decisions.cluster.foreign_changes import pause_after
from scaler.decisions.cluster.health import unhealthy
from scaler.decisions.cluster.pauses import pause_hold
from scaler.decisions.situation import Situation
from scaler.model.codes import HoldCode
from scaler.model.formats.durations import format_time
from scaler.model.report import Hold

DISABLED = Hold(code=HoldCode.DISABLED, message="--scale-down-enabled is false")
PARTIAL_VIEW = Hold(
    code=HoldCode.PARTIAL_VIEW, message="we may not watch all that can protect a pod"
)


def no_removals(situation: Situation) -> Hold | None:
    """Returns the hold that forbids every removal, even that of failed VMs."""
    snapshot = situation.snapshot
    if snapshot.ledger.problem:
        return Hold(code=HoldCode.REDIS_DOWN, message=snapshot.ledger.problem)
    if snapshot.freshness.stale:
        return Hold(code=HoldCode.STALE_WATCH, message="our view of the cluster may be out of date")
    return None


def hold_that_undoes(pool: str, situation: Situation) -> Hold | None:
    """Returns the hold, if any, that also undoes the removals under way."""
    if not situation.settings.scale_down_enabled:
        return DISABLED
    if paused := pause_hold(situation.pauses, pool, scale_up=False):
        return paused
    if why := situation.pools[pool].left_alone:
        return Hold(code=HoldCode.LEFT_ALONE, message=why)
    if (busy := situation.busy.get(pool)) and busy.foreign:
        message = f"AKS is running an operation that we did not start ({busy.doing})"
        return Hold(code=HoldCode.POOL_BUSY, message=message)
    return foreign_pause(pool, situation)


def foreign_pause(pool: str, situation: Situation) -> Hold | None:
    for change in reversed(situation.learned.foreign_changes):
        if change.pool == pool:
            pause = pause_after(change, situation.settings)
            return pause if situation.now < (pause.until or 0) else None
    return None


def scale_down_holds(situation: Situation, *, urgent: bool = False) -> dict[str, Hold]:
    """Returns each pool's hold.

    An `urgent` removal is that of a node that is replaced, or that a ProvisioningRequest gives
    back. Of the cooldowns, only a failure's delays it.
    """
    pools = situation.vms.pools
    return {name: hold for name in pools if (hold := _hold(name, situation, urgent))}


def _hold(pool: str, situation: Situation, urgent: bool) -> Hold | None:
    return (
        hold_that_undoes(pool, situation)
        or no_removals(situation)
        or situation.snapshot.failed_pass
        or (PARTIAL_VIEW if situation.snapshot.freshness.partial else None)
        or unhealthy(situation.counts, situation.settings)
        or max(_cooldowns(pool, situation, urgent), key=lambda hold: hold.until or 0, default=None)
    )


def _cooldowns(pool: str, situation: Situation, urgent: bool) -> Iterator[Hold]:
    settings, outcomes = situation.settings, situation.learned.outcomes
    local = settings.scale_down_delay_type_local
    cooldowns: list[tuple[str, Mapping[str, float], float, bool]] = [
        ("add", outcomes.adds.latest, settings.scale_down_delay_after_add, local),
        ("delete", outcomes.deletes.latest, settings.scale_down_delay_after_delete, local),
        # One pool's failure says nothing about the others.
        ("failure", outcomes.deletes.failed, settings.scale_down_delay_after_failure, True),
    ]
    for event, times, delay, own in cooldowns:
        until = (times.get(pool, 0.0) if own else max(times.values(), default=0.0)) + delay
        if situation.now < until and (event == "failure" or not urgent):
            message = f"--scale-down-delay-after-{event} runs until {format_time(until)}"
            yield Hold(code=HoldCode.COOLDOWN, message=message, until=until)
