"""One pass of the leader: look, decide, record. It never waits for Azure or the API server."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from redis import RedisError

from scaler.decisions import failed_pass
from scaler.decisions.cluster.operation_outcomes import end_abandoned
from scaler.decisions.cluster.pauses import cancel_paused, respect_pauses
from scaler.decisions.cluster.snapshot import Snapshot
from scaler.decisions.decide import decide
from scaler.decisions.memory import Memory
from scaler.decisions.plan_reads import plan_reads
from scaler.decisions.report.build import make_report
from scaler.decisions.report.stalls import Wants, follow_wants, still_to_remove
from scaler.decisions.scale_up.holds import VIEW_TOO_OLD
from scaler.decisions.scale_up.result import ScaleUp
from scaler.decisions.situation import Situation
from scaler.decisions.steering.reservations.new_nodes import NewNodes, expect_new_nodes
from scaler.decisions.steering.reservations.reserved_nodes import (
    LONGEST_UNWATCHED,
    Changes,
    end_reservations,
    follow_reservations,
)
from scaler.decisions.steering.reservations.tolerations import toleration_operations
from scaler.decisions.stored_state import decode_state, encode_state, from_stored, to_stored
from scaler.kube.state import stored_state
from scaler.ledger.connection import describe
from scaler.ledger.ledger import Ledger
from scaler.ledger.operations import NotSaved
from scaler.ledger.reader import LedgerReader
from scaler.ledger.store import CHANGED
from scaler.model.clock import Clock
from scaler.model.freshness import Freshness
from scaler.model.ledger_view import LedgerView
from scaler.model.marks import NodeEdit
from scaler.model.moves.marks import gives_node_back
from scaler.model.operations import PERMIT_TIME, Operation
from scaler.model.report import Hold, Report, StandingWarning, StatusEdit
from scaler.model.settings import Settings
from scaler.scheduling.cluster_state import ClusterState

log = logging.getLogger(__name__)

LONGEST_SLEEP = 10.0
"""Whatever the scan interval, so that the permit never lapses under a healthy planner."""
SEARCH_PAUSE = 1.0
"""Consolidation has every node to try, which in a large cluster takes many passes."""
STATUS_INTERVAL_WITHOUT_REDIS = 5.0
"""Only Redis can tell which of two leaders is the later, and each would undo the other's writes."""


class Publication(Struct, frozen=True, kw_only=True):
    """What is to be written to Kubernetes."""

    report: Report
    edits: Sequence[NodeEdit]
    statuses: Sequence[StatusEdit] = ()
    state: str | None
    """To keep in a ConfigMap. None leaves what is there."""


class Pass(Publication, frozen=True, kw_only=True):
    permitted: bool
    """False while Redis is away, or a later leader holds the permit."""
    recorded: Sequence[Operation]
    sleep: float
    """Until the next pass, unless something happens sooner."""
    situation: Situation
    memory: Memory
    scale_up: ScaleUp
    """With `situation`, the detail behind the report."""


class _EarlyWork(Struct):
    """What a pass does before it looks for nodes to remove, so that no resize waits for that."""

    resizes: Sequence[Operation] = ()
    reads: Sequence[Operation] = ()
    next_read: float = 0.0
    permitted: bool = False
    recorded: list[Operation] = []
    ended: float = 0.0


class Planner:
    """Runs the passes of one term as leader."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        cluster: ClusterState,
        *,
        term: int,
        clock: Clock,
        stopwatch: Callable[[], float] = time.perf_counter,
        own_pod: str = "",
    ) -> None:
        self.term = term
        self._settings = settings
        self._ledger = ledger
        self._reader = LedgerReader(ledger)
        self._cluster = cluster
        self._clock = clock
        self._stopwatch = stopwatch
        self._own_pod = own_pod
        stored = stored_state(cluster.config_maps, settings)
        # A dry run has a Redis of its own, which never held the records of whoever stored this.
        self._has_predecessor = stored is not None and not settings.dry_run
        state, lost = decode_state(stored or "{}")
        if lost:
            log.warning("The stored state is damaged. Starting without %s", ", ".join(lost[:10]))
        self._memory = from_stored(state)
        self._leading_since = 0.0
        self._snapshot: Snapshot | None = None
        self._report: Report | None = None
        self._failure: Hold | None = None
        self._permit_refused = False
        self._is_superseded = False
        self._unpermitted_statuses_at = 0.0
        self._unrecorded = ""
        self._wants: Wants = {}
        self._new_nodes = NewNodes()

    def run_pass(
        self,
        freshness: Freshness,
        *,
        other_autoscaler: str = "",
        warnings: Iterable[StandingWarning] = (),
    ) -> Pass:
        began = self._stopwatch()
        view = self._view()
        self._leading_since = self._leading_since or view.now
        if self._failure and view.now >= (self._failure.until or 0.0):
            self._failure = None
        snapshot = self._snapshot = Snapshot(
            cluster=self._cluster,
            freshness=freshness,
            ledger=view,
            term=self.term,
            leading_since=self._leading_since,
            has_predecessor=self._has_predecessor,
            own_pod=self._own_pod,
            other_autoscaler=other_autoscaler,
            warnings=tuple(warnings),
            failed_pass=self._failure,
            unrecorded=self._unrecorded,
        )
        self._unrecorded = ""
        early = _EarlyWork()
        decisions = decide(
            snapshot,
            self._settings,
            self._memory,
            self._timer,
            remember=self._remember,
            after_scale_up=partial(self._record_scale_up, early),
        )
        self._memory, situation = decisions.memory, decisions.situation
        scale_up, scale_down = decisions.scale_up, decisions.scale_down
        permitted, recorded = early.permitted, early.recorded
        removals = self._allowed(scale_down.operations, situation)
        if permitted:
            recorded += self._record(removals)
        scaled_down = self._stopwatch()

        self._wants = follow_wants(
            self._wants,
            snapshot,
            [*early.resizes, *removals, *early.reads],
            () if self._settings.dry_run else scale_down.edits,
            still_to_remove(
                situation, self._memory.scale_down.search.unneeded_since, scale_down.holds
            ),
            permitted=permitted,
        )
        report = make_report(situation, scale_up, scale_down, self._memory, recorded, self._wants)

        holds = scale_up.holds.cluster, *scale_up.holds.postponed.values()
        wake_at = min([early.next_read, *(hold.until for hold in holds if hold and hold.until)])
        sleep = min(self._settings.scan_interval, LONGEST_SLEEP, wake_at - snapshot.now)
        ranking = self._memory.steering.scale_in.is_in_first_round
        if (
            ranking
            or scale_up.requests.unfinished
            or (report.consolidation and self._memory.is_searching)
        ):
            sleep = min(sleep, SEARCH_PAUSE)
        durations = {
            "main": self._stopwatch() - began,
            "scaleUp": early.ended - began,
            "scaleDown": scaled_down - early.ended,
        }
        self._report = replace(report, durations=durations)
        just_refused = self._permit_refused and not view.problem
        return Pass(
            report=self._report,
            permitted=permitted,
            recorded=recorded,
            edits=scale_down.edits if permitted else _without_permit(scale_down.edits, snapshot),
            statuses=report.statuses if self._may_write_statuses(permitted) else (),
            state=encode_state(to_stored(self._memory)),
            sleep=0.0 if scale_up.unfinished or just_refused else sleep,
            situation=situation,
            memory=self._memory,
            scale_up=scale_up,
        )

    def _may_write_statuses(self, permitted: bool) -> bool:
        """Call it once a pass. Without the permit, it returns True only once in each interval."""
        if self._settings.dry_run or self._is_superseded:
            return False
        if permitted:
            return True
        now = self._clock()
        if due := now >= self._unpermitted_statuses_at + STATUS_INTERVAL_WITHOUT_REDIS:
            self._unpermitted_statuses_at = now
        return due

    def follow_reservations(self, freshness: Freshness) -> Changes:
        """Returns the reservation taints to change now. It needs neither a pass nor Redis."""
        if self._settings.dry_run or self._is_superseded:
            return Changes()
        memory, cluster, now = self._memory, self._cluster, self._clock()
        before, slots = memory.steering.reserved, memory.scale_up.slots
        if freshness.age >= LONGEST_UNWATCHED:
            reserved, changes = end_reservations(before, cluster, VIEW_TOO_OLD.message)
        else:
            reserved, changes = follow_reservations(before, slots, self._new_nodes, cluster, now)
            if freshness.age and reserved.reservations:
                too_old_at = now + LONGEST_UNWATCHED - freshness.age
                changes = replace(changes, look_again_at=min(changes.look_again_at, too_old_at))
        self._memory = replace(memory, steering=replace(memory.steering, reserved=reserved))
        return changes

    def after_failure(self, error: Exception) -> Publication:
        """Returns what to publish after a pass has raised, and undoes the removals under way."""
        snapshot = self._snapshot
        now = snapshot.now if snapshot else self._clock()
        hold = self._failure = failed_pass.failure_hold(error, now)
        edits: list[NodeEdit] = []
        if snapshot and not self._settings.dry_run:
            self._record(failed_pass.cancel_all_drains(snapshot, hold))
            edits += failed_pass.undo_all_removals(snapshot, hold)
        report = failed_pass.failure_report(self._report, hold, now)
        return Publication(report=report, edits=edits, state=None)

    def _remember(self, memory: Memory) -> None:
        self._memory = memory

    def _record_scale_up(self, early: _EarlyWork, situation: Situation, scale_up: ScaleUp) -> None:
        snapshot, memory = situation.snapshot, self._memory.scale_up
        if memory.slots or self._memory.steering.reserved.reservations:
            self._new_nodes = expect_new_nodes(situation)
        early.reads, early.next_read = plan_reads(
            situation, memory.learned_limits, scale_up.blocking
        )
        early.resizes = self._allowed(scale_up.operations, situation)
        early.permitted = self._renew_permit(snapshot)
        if early.permitted:
            early.recorded += self._record(end_abandoned(snapshot))
            early.recorded += self._record(cancel_paused(snapshot, situation.pauses))
            early.recorded += self._record(early.resizes, as_one_plan=True)
            early.recorded += self._record(early.reads)
            tolerations = toleration_operations(memory.slots, snapshot)
            early.recorded += self._record(self._allowed(tolerations, situation))
        early.ended = self._stopwatch()

    def _allowed(self, changes: Iterable[Operation], situation: Situation) -> list[Operation]:
        return [] if self._settings.dry_run else list(respect_pauses(changes, situation.pauses))

    def _timer(self, seconds: float) -> Callable[[], bool]:
        end = self._stopwatch() + seconds
        return lambda: self._stopwatch() > end

    def _view(self) -> LedgerView:
        """Returns the ledger's contents. A Redis that refuses writes counts as down."""
        try:
            if self._permit_refused:
                # Write a permit that has lapsed already, to see whether Redis takes writes again.
                self._ledger.permit.renew(self.term, until=0.0, settings=self._settings)
                self._permit_refused = False
            return self._reader.view()
        except RedisError as error:
            return self._reader.view_without_redis(self._clock(), describe(error))

    def _renew_permit(self, snapshot: Snapshot) -> bool:
        """Returns whether it was renewed. It runs from the pass's start, however slow that was."""
        if snapshot.ledger.problem:
            return False
        try:
            until = snapshot.now + PERMIT_TIME
            renewed = self._ledger.permit.renew(self.term, until=until, settings=self._settings)
        except RedisError:
            self._permit_refused = True
            return False
        self._is_superseded = not renewed
        return renewed

    def _record(
        self, changes: Iterable[Operation], *, as_one_plan: bool = False
    ) -> list[Operation]:
        """Returns the changes that were saved.

        One that a worker has overtaken is dropped. With `as_one_plan`, so are those after it.
        """
        recorded = []
        for change in changes:
            news = "due" if change.routine and change.open else CHANGED
            try:
                saved = self._ledger.operations.save(change, term=self.term, news=news)
            except NotSaved:
                if as_one_plan:
                    break
                continue
            except RedisError as error:
                self._unrecorded = describe(error)
                break
            self._reader.recorded(saved)
            recorded.append(saved)
        return recorded


def _without_permit(edits: Sequence[NodeEdit], snapshot: Snapshot) -> Sequence[NodeEdit]:
    """Returns the edits to make anyway: undos while Redis is down, none under a later leader."""
    return [edit for edit in edits if snapshot.ledger.problem and gives_node_back(edit)]
