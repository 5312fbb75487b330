"""Removing our taints from nodes, and undoing the removals that nothing will finish."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from scaler.cleanup.result import Found, Mark, Outcome
from scaler.cleanup.retries import again_on_conflict
from scaler.kube.api import Api, Refused
from scaler.kube.decode import RESOURCES, Undecodable
from scaler.kube.lists import list_all
from scaler.kube.nodes import LiveNode
from scaler.model.marks import (
    CANDIDATE_TAINT,
    DELETION_TAINT,
    REMOVAL_ANNOTATION,
    UNREACHABLE_TAINT,
    Phase,
    RemovalReason,
)
from scaler.model.moves.marks import CLOSED_TAINT
from scaler.model.nodes import Node
from scaler.model.operations import LATE_WRITE_BOUND
from scaler.model.steering import NEXT_TO_GO_TAINT, RESERVATION_TAINT

_STEERING_TAINTS = {
    Mark.RESERVATION: RESERVATION_TAINT,
    Mark.NEXT_TO_GO: NEXT_TO_GO_TAINT,
    Mark.CLOSED: CLOSED_TAINT,
}
_MARKED = "Azure may be deleting its VM. If the VM stays, run `scaler cleanup --include-marked`"
_LOOK_INTERVAL = 1.0


@dataclass(frozen=True)
class NodeCleaner:
    api: Api
    dry_run: bool = False
    include_marked: bool = False
    another_leads: bool = False
    """Another autoscaler holds the Lease, so the soft taints are its own."""

    def clean(self) -> Iterator[Found]:
        for node in list(self._nodes()):
            for found in self._marks_on(node):
                if self.dry_run or found.outcome is not Outcome.REMOVED:
                    yield found
                else:
                    yield self._try_to_remove(found)

    def await_delete(self, found: Found, give_up_at: float) -> Found:
        """Returns what has become of a removal that was left for Azure, by `give_up_at`."""
        if self.dry_run or (found.mark, found.outcome) != (Mark.REMOVAL, Outcome.LEFT):
            return found
        gone = Found(found.subject, found.mark, Outcome.REMOVED, "it went while we waited")
        return self._try_to_remove(gone, until=give_up_at)

    def _try_to_remove(self, found: Found, until: float = 0.0) -> Found:
        name = found.subject.removeprefix("node/")
        try:
            while (result := self._remove(name, found)).outcome is Outcome.LEFT:
                if time.monotonic() >= until:
                    break
                time.sleep(_LOOK_INTERVAL)
            return result
        except Refused as refusal:
            return Found(found.subject, found.mark, Outcome.LEFT, refusal.message)

    def _nodes(self) -> Iterator[Node]:
        for raw in list_all(self.api, RESOURCES["nodes"]):
            with suppress(Undecodable):  # The planner ignores such a node, and so never marked it.
                yield LiveNode(self.api, bytes(raw)).node

    def _marks_on(self, node: Node) -> Iterator[Found]:
        subject = f"node/{node.name}"
        if node.reservation:
            yield Found(subject, Mark.RESERVATION, Outcome.REMOVED)
        if node.taint(NEXT_TO_GO_TAINT):
            yield Found(subject, Mark.NEXT_TO_GO, Outcome.REMOVED)
        if node.closed_since is not None:
            yield Found(subject, Mark.CLOSED, Outcome.REMOVED)
        if node.taint(CANDIDATE_TAINT) and self.another_leads:
            yield Found(subject, Mark.SOFT_TAINT, Outcome.NOT_OURS, "another autoscaler leads")
        elif node.taint(CANDIDATE_TAINT):
            yield Found(subject, Mark.SOFT_TAINT, Outcome.REMOVED)
        if REMOVAL_ANNOTATION in node.annotations or node.taint(DELETION_TAINT):
            yield Found(subject, Mark.REMOVAL, *self._about_removal(node))

    def _about_removal(self, node: Node) -> tuple[Outcome, str]:
        if REMOVAL_ANNOTATION not in node.annotations:
            return Outcome.NOT_OURS, f"another autoscaler set {DELETION_TAINT}"
        if _tainted_by_another(node):
            return Outcome.REMOVED, "the taint and any cordon stay: another autoscaler set it anew"
        if node.removal and node.removal.phase is not Phase.MARKED:
            return Outcome.REMOVED, ""
        if _has_shut_down(node):
            return Outcome.REMOVED, "its VM has shut down"
        if not self.include_marked:
            return Outcome.LEFT, _MARKED if node.removal else f"its record is damaged. {_MARKED}"
        return Outcome.REMOVED, "" if node.removal else "any cordon stays: its record is damaged"

    @again_on_conflict
    def _remove(self, name: str, listed: Found) -> Found:
        """Returns what became of the mark. It decides again, as a worker may have moved on."""
        if (live := LiveNode.get(self.api, name)) is None:
            return listed
        found = next((each for each in self._marks_on(live.node) if each.mark is listed.mark), None)
        if found is None or found.outcome is not Outcome.REMOVED:
            return found or listed
        if found.mark in _STEERING_TAINTS:
            live.set_steering_taint(_STEERING_TAINTS[found.mark], None)
        elif found.mark is Mark.SOFT_TAINT:
            live.set_candidate(None)
        elif _tainted_by_another(live.node):
            live.forget_removal()
        else:
            live.undo_removal()
        return found


def _has_shut_down(node: Node) -> bool:
    """Returns whether a marked node's VM has stopped. A deallocated VM keeps its Node for good."""
    removal = node.removal
    # A node that was removed for being unready says nothing about its VM by staying so.
    if removal is None or removal.why is RemovalReason.UNREADY:
        return False
    return bool(node.taint(UNREACHABLE_TAINT)) and time.time() > removal.since + LATE_WRITE_BOUND


def _tainted_by_another(node: Node) -> bool:
    """Returns whether the taint is newer than our record. Its value is the time it was set."""
    taint, removal = node.taint(DELETION_TAINT), node.removal
    return bool(taint and removal and taint.value.isdecimal() and int(taint.value) > removal.since)
