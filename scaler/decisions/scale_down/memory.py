"""What the scale-down step remembers between passes."""

from collections.abc import Mapping

from msgspec import Struct

from scaler.decisions.moves.memory import MovesMemory
from scaler.decisions.scale_down.drain_backoff import DrainBackoffs
from scaler.decisions.scale_down.settling import Settling
from scaler.model.codes import NodeCode
from scaler.model.report import NodeVerdict

NO_PLACE = (NodeCode.NO_PLACE_TO_MOVE_PODS, NodeCode.KEPT_FOR_SPREAD, NodeCode.WELL_FILLED)
"""The verdicts of nodes that stay only for want of other nodes for their pods."""


class EvictedPods(Struct, frozen=True, kw_only=True):
    """The pods that a drain has evicted from one node."""

    since: float
    workloads: tuple[str, ...] = ()
    ended_at: float | None = None
    """When the last of the evicted pods ended. None while one is terminating."""
    why: str = ""
    """Why the drain is undone, once that is known."""
    at_fault: tuple[str, ...] = ()
    """The workloads whose successors are pending."""


class Unmovable(Struct, frozen=True):
    """These pods of a node found no other place, and are not tried again for a while."""

    pods: frozenset[str]
    until: float
    crowded: str = ""
    """If they fit: how the scheduler would leave some workload worse off."""
    strands: bool = False
    """Whether that is by leaving a pod pending, and not by a worse spread."""


class Search(Struct, frozen=True, kw_only=True):
    """How far the search for unneeded nodes has come."""

    verdicts: Mapping[str, NodeVerdict] = {}
    unneeded_since: Mapping[str, float] = {}
    unmovable: Mapping[str, Unmovable] = {}
    destinations: Mapping[str, frozenset[str]] = {}
    """By unneeded node: the nodes on which its pods would find room."""
    headroom_avoided: frozenset[str] = frozenset()
    """The nodes to which the headroom of an empty node was moved only if no other had room."""
    put_off: frozenset[str] = frozenset()
    """The unneeded nodes that wait for their workloads to settle."""
    repacked: frozenset[str] = frozenset()
    """The unneeded nodes that were above the utilisation threshold while their timers ran."""
    waiting_for_jobs: frozenset[str] = frozenset()
    """The unneeded nodes that would be drained, if their Jobs had ended."""
    cursors: tuple[int, ...] = (0, 0)
    """Where to go on among the occupied nodes that were unneeded, and among the others."""

    @property
    def receiving(self) -> frozenset[str]:
        return frozenset().union(*self.destinations.values())


class ScaleDownMemory(Struct, frozen=True, kw_only=True):
    search: Search = Search()
    evicted_from: Mapping[str, EvictedPods] = {}
    """By node."""
    drain_backoffs: DrainBackoffs = DrainBackoffs()
    reclaimed_until: Mapping[str, float] = {}
    """By node whose removal scale-up has undone: until when no urgent removal starts again."""
    settling: Settling = Settling()
    moves: MovesMemory = MovesMemory()
