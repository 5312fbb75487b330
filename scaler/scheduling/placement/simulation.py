"""A scratch copy of the cluster, on which to try adding nodes, placing pods and emptying nodes."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scaler.model.nodes import Template
from scaler.model.pods import Pod
from scaler.model.shapes import Shape
from scaler.scheduling.fit import filters
from scaler.scheduling.fit.node_matrix import Exclusions, NodeMatrix
from scaler.scheduling.fit.planned_pods import PlannedNode, PlannedPods, match_nodes
from scaler.scheduling.fit.pod_classes import EMPTY, PodClass, class_of, classify_pods
from scaler.scheduling.fit.upcoming_nodes import Upcoming, next_zones
from scaler.scheduling.index.node_table import Ints
from scaler.scheduling.index.occupancy import Occupancy
from scaler.scheduling.placement.first_fit import first_fit
from scaler.scheduling.placement.kept_room import MOST_CLASSES_PLACED_AGAIN, KeptRoom
from scaler.scheduling.placement.place_classes import Outcome, OutOfTime, never, place
from scaler.scheduling.placement.spreading import Crowded, Spreading


class Placement(Struct, frozen=True):
    nodes: Mapping[str, str]
    """By pod key."""
    left: list[Pod]
    deferred: list[Pod]
    """Not reached within the time budget."""


class Simulation:
    def __init__(self, occupancy: Occupancy) -> None:
        self.occupancy = occupancy
        self.history: list[Outcome] = []
        """The outcome of each call that placed pods, so that an order check can repeat them."""
        self._closed: set[str] = set()
        self._dropped: set[str] = set()
        self._upcoming: list[Upcoming] = []
        self._unzoned: list[Upcoming] = []
        self.exclusions: Exclusions = EMPTY
        self._pool_of: Mapping[str, str] = EMPTY
        self._members: dict[str, dict[str, str]] | None = None
        """The zones of each pool's real nodes, by node name."""
        self._placed: dict[str, list[Pod]] = {}
        self._node_of: dict[str, str] = {}
        """The same, by pod key."""
        self._matrix: NodeMatrix | None = None
        self._kept: KeptRoom | None = None
        self._placed_again = 0
        self._staying: Collection[str] = ()
        self.planned = PlannedPods(occupancy, {})
        self.rounded: Mapping[Shape, Shape] = EMPTY
        """The rounded-up shapes that `place` uses instead of some pods' own."""

    def copy(self) -> "Simulation":
        """Returns a simulation in the same state, which changes independently."""
        other = copy.copy(self)
        other._matrix = self.matrix_with() if self._matrix else None
        other.history, other._node_of = list(self.history), dict(self._node_of)
        other._closed, other._dropped = set(self._closed), set(self._dropped)
        other._upcoming, other._unzoned = list(self._upcoming), list(self._unzoned)
        other._placed = {name: list(pods) for name, pods in self._placed.items()}
        return other

    def close(self, names: Iterable[str]) -> None:
        """These nodes take no more pods, but stay as topology domains with the pods they have."""
        names = set(names)
        self._closed |= names
        if self._matrix:
            self._matrix.open[self._matrix.rows(names)] = False

    def drop(self, names: Iterable[str]) -> None:
        """These nodes and their pods are gone."""
        names = set(names)
        self._dropped |= names
        if self._matrix:
            self._matrix.drop(self._matrix.rows(names))

    def add(
        self,
        name: str,
        pool: str,
        template: Template,
        zone: str = "",
        ready_changed: float = math.inf,
    ) -> None:
        """Add an upcoming node. It takes the place of a real one of that name, with its pods.

        Without a zone, it goes to the emptiest of its template's, counting the pool's nodes in
        the `pool_of` that `place` is given.
        """
        self._closed.discard(name)
        self._dropped.discard(name)
        table = self.occupancy.table
        if not zone and template.zones and name in table.row_of:
            zone = table.nodes[table.row_of[name]].zone
        waiting = self._unzoned if template.zones and not zone else self._upcoming
        waiting.append(Upcoming(name, pool, template, zone, ready_changed))

    def keep_planned(self, planned_nodes: Sequence[PlannedNode]) -> None:
        """Keep these pods where they were planned, if the room is still there. Call it first.

        Any upcoming node of the same pool and zone will do for another.
        """
        if not planned_nodes:
            return
        matrix = self.blank_matrix()
        pods = match_nodes(planned_nodes, matrix.upcoming, self.occupancy.table.row_of)
        self.planned, self._matrix = PlannedPods(self.occupancy, pods), None
        for name, requested in list(self.planned.requested.items()):
            row = matrix.table.row_of[name]
            full = any(matrix.free(r)[row] < n for r, n in requested.items())
            if not matrix.open[row] or full or not matrix.takes_claims_of(pods[name], row):
                self.planned.cancel(name)

    def planned_nodes(self) -> list[PlannedNode]:
        """Returns the nodes of the pods that were planned or placed."""
        return self._current().planned_nodes(self._placed)

    def place(
        self,
        pods: Iterable[Pod],
        exclusions: Exclusions = EMPTY,
        pool_of: Mapping[str, str] = EMPTY,
        out_of_time: OutOfTime = never,
    ) -> Placement:
        """Place what fits, highest priority first. `exclusions` and `pool_of` stay in force."""
        self.exclusions = exclusions or self.exclusions
        if pool_of and pool_of is not self._pool_of:
            self._pool_of, self._members = pool_of, None
        pod_classes = classify_pods(self.occupancy, pods, self.rounded)
        if not pod_classes:
            return Placement({}, [], [])
        matrix = self._current()
        matrix.take_off(pod_classes)
        outcome = place(matrix, {each: len(each.pods) for each in pod_classes}, out_of_time)
        self.history.append(outcome)
        left = [pod for each, count in outcome.left.items() if count for pod in each.pods[-count:]]
        deferred = [pod for pod_class in outcome.deferred for pod in pod_class.pods]
        return Placement(self._assign(matrix, outcome), left, deferred)

    def keep_room(
        self, pods: Sequence[Pod], pool_of: Mapping[str, str], out_of_time: OutOfTime = never
    ) -> Placement:
        """Place pods that exist only in simulations. `move_off` then leaves room for them."""
        placement = self.place(pods, pool_of=pool_of, out_of_time=out_of_time)
        if pods and (kept := KeptRoom.of(self.history[-1], self._closed)).depends_on_order:
            self._kept = kept
        return placement

    def keep_nodes(self, names: Collection[str]) -> None:
        """`move_off` refuses these nodes, if the kept room depends on which nodes there are."""
        self._staying = names if self._kept else ()

    def take_off(self, pods: Iterable[Pod]) -> None:
        """These pods no longer hold room on their nodes."""
        self._current().take_off(classify_pods(self.occupancy, filter(self.occupancy.home, pods)))

    def refusal(self, pod: Pod, names: Sequence[str]) -> str:
        """Returns why the first of these nodes refuses the pod, or "" if any of them takes it."""
        matrix = self._current()
        rows = matrix.rows(names)
        rules = filters.results(matrix, class_of(self.occupancy, [pod]))
        if np.logical_and.reduce([rule.passing[rows] for rule in rules]).any():
            return ""
        return next(rule.words for rule in rules if not rule.passing[rows[0]])

    def move_off(
        self,
        name: str,
        pods: Iterable[Pod],
        prefer_not: Collection[str] = (),
        *,
        keep_spread: bool = False,
    ) -> Mapping[str, str] | Crowded | None:
        """Drop a node and return its pods' new nodes, or change nothing. None: they do not fit.

        Pods that this simulation has put on the node move too, whether or not they are named.
        They are placed as the scheduler would during the drain, while dropped nodes still exist.
        To `keep_spread`, they go where it scores best. All must fit that way, and no workload
        may end up less spread out.
        """
        if name in self._staying:
            return None
        moving = {pod.key: pod for pod in (*pods, *self.moved_onto(name))}
        if not (moving or self._kept):
            self.drop([name])
            return {}
        matrix = self._current()
        rows = matrix.rows([name])
        before = matrix.present[rows], matrix.open[rows]
        matrix.drop(rows)
        # A pod may have affinity to one that has yet to move, so it goes after the others.
        pod_classes = classify_pods(self.occupancy, moving.values())
        pod_classes.sort(key=lambda each: bool(each.pod.shape.affinity))
        with matrix.during_a_drain():
            outcome = _pack(matrix, pod_classes, _fullest_first(matrix, prefer_not))
            loss = None
            if moving and keep_spread and not any(outcome.left.values()):
                spreading = Spreading(matrix, name, moving.values(), self._node_of)
                # The scheduler does not pack, so one class may take the only room for another.
                if len(pod_classes) > 1 or spreading.is_at_risk:
                    outcome = spreading.schedule(outcome, prefer_not)
                    loss = spreading.loss(outcome)
        if loss or any(outcome.left.values()) or not self._room_stays(rows, outcome):
            matrix.unassign(outcome.assignments)
            matrix.present[rows], matrix.open[rows] = before
            return loss
        self._dropped.add(name)
        self.history.append(outcome)
        self._placed.pop(name, None)
        return self._assign(matrix, outcome)

    def moved_onto(self, name: str) -> Sequence[Pod]:
        """Returns the pods that `place` and `move_off` have put on this node."""
        return self._placed.get(name, ())

    def next_zones(self, pool: str, template: Template) -> Iterator[str]:
        """Returns the zones of the nodes that would be added to this pool next."""
        if len(template.zones) < 2:
            return next_zones(template, {})
        self._choose_zones()
        return next_zones(template, self._zone_sizes(pool))

    def blank_matrix(self, extra: Sequence[Upcoming] = ()) -> NodeMatrix:
        """Returns a matrix of this simulation's nodes and `extra`, before any pod was placed."""
        self._choose_zones()
        matrix = NodeMatrix(self.occupancy, [*self._upcoming, *extra], self._pool_of, self.planned)
        matrix.exclusions = self.exclusions
        matrix.open[matrix.rows(self._closed)] = False
        matrix.drop(matrix.rows(self._dropped))
        return matrix

    def matrix_with(self, extra: Sequence[Upcoming] = ()) -> NodeMatrix:
        """Returns a matrix of this simulation as it stands, with the `extra` nodes."""
        matrix = self.blank_matrix(extra)
        if self._matrix:
            matrix.taken_off |= self._matrix.taken_off
            for assignment in self._matrix.log[self._matrix.initial :]:
                matrix.assign(assignment)
        return matrix

    def _room_stays(self, dropped: list[int], moves: Outcome) -> bool:
        """Returns whether the kept room is found again after this, and if so notes where."""
        kept, current = self._kept, self._current()
        if kept is None or not kept.is_touched(dropped, moves.assignments):
            return True
        self._placed_again += len(kept.classes)
        if self._placed_again > MOST_CLASSES_PLACED_AGAIN:
            return False
        matrix = self.blank_matrix()
        matrix.open[matrix.rows(self._closed - kept.closed - self._dropped)] = True
        matrix.drop(dropped)
        matrix.taken_off |= current.taken_off
        for assignment in current.log[current.initial :]:
            if assignment.pod_class.pod.shape not in kept.shapes:
                matrix.assign(assignment)
        outcome = place(matrix, {each: len(each.pods) for each in kept.classes})
        if (again := KeptRoom.of(outcome, kept.closed)).left > kept.left:
            return False
        self._kept = again
        return True

    def _current(self) -> NodeMatrix:
        matrix = self._matrix
        if (
            matrix is None
            or matrix.pool_of is not self._pool_of
            or len(matrix.upcoming) < len(self._upcoming) + len(self._unzoned)
        ):
            matrix = self._matrix = self.matrix_with()
        matrix.exclusions = self.exclusions
        return matrix

    def _choose_zones(self) -> None:
        zones: dict[str, Iterator[str]] = {}
        for node in self._unzoned:
            if node.pool not in zones:
                zones[node.pool] = next_zones(node.template, self._zone_sizes(node.pool))
            self._upcoming.append(replace(node, zone=next(zones[node.pool])))
        self._unzoned.clear()

    def _zone_sizes(self, pool: str) -> Counter[str]:
        if self._members is None:
            self._members = defaultdict(dict)
            for real in self.occupancy.table.nodes:
                self._members[self._pool_of.get(real.name, "")][real.name] = real.zone
        zones = self._members[pool] | {n.name: n.zone for n in self._upcoming if n.pool == pool}
        return Counter(zone for name, zone in zones.items() if name not in self._dropped)

    def _assign(self, matrix: NodeMatrix, outcome: Outcome) -> dict[str, str]:
        assigned = matrix.pods_by_node(outcome.assignments, {c: c.pods for c in outcome.left})
        for name, pods in assigned.items():
            self._placed.setdefault(name, []).extend(pods)
        nodes = {pod.key: name for name, pods in assigned.items() for pod in pods}
        self._node_of |= nodes
        return nodes


def _pack(matrix: NodeMatrix, pod_classes: Sequence[PodClass], order: Ints) -> Outcome:
    """Place the classes in turn, up to the first that does not fit."""
    outcome = Outcome({each: len(each.pods) for each in pod_classes})
    for pod_class in pod_classes:
        outcome.record(first_fit(matrix, pod_class, len(pod_class.pods), order))
        if outcome.left[pod_class]:
            break
    return outcome


def _fullest_first(matrix: NodeMatrix, last: Collection[str]) -> Ints:
    cpu, memory = (matrix.free(name) / matrix.table.allocatable(name) for name in ("cpu", "memory"))
    free = np.minimum(cpu, memory)
    free[matrix.rows(last)] += 2  # No node has more than 1 free.
    order = free.argsort(kind="stable")
    return order[matrix.open[order]]
