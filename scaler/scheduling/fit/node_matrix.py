"""The state of a simulation: real and upcoming nodes as rows, and the pods placed on them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scaler.model.formats.quantities import LARGEST
from scaler.model.nodes import ZONE_LABEL, Node
from scaler.model.pods import Pod
from scaler.model.selectors import SelectorIndex, anchor, headings
from scaler.model.shapes import HostPort, PodTerm
from scaler.scheduling.devices.needs import DEVICES
from scaler.scheduling.fit.device_rows import DeviceRows
from scaler.scheduling.fit.planned_pods import PlannedNode, PlannedPods
from scaler.scheduling.fit.pod_classes import PodClass, class_of
from scaler.scheduling.fit.upcoming_nodes import NodeDefaults, Upcoming, node_defaults, zone_of
from scaler.scheduling.index.node_table import Column, Floats, Ints, Mask, NodeTable
from scaler.scheduling.index.occupancy import Occupancy, Selected, Trait
from scaler.scheduling.index.volumes import ATTACHMENTS


class Exclusion(Struct, frozen=True):
    """Nodes of one pool that some pods do not go to, though every rule would let them."""

    pool: str
    zone: str = ""
    """A zone label's value, or "" for any."""
    ready_until: float | None = None
    """The existing nodes that became Ready up to this time. None: the nodes that are to come."""
    reason: str = ""


Exclusions = Mapping[str, frozenset[Exclusion]]
"""By shape fingerprint."""


class Assignment(NamedTuple):
    """So many pods of a class on each of these distinct rows. Negative counts take pods off."""

    pod_class: PodClass
    rows: Ints
    counts: Ints


class NodeMatrix:
    def __init__(
        self,
        occupancy: Occupancy,
        upcoming: Sequence[Upcoming],
        pool_of: Mapping[str, str],
        planned: PlannedPods,
    ) -> None:
        self.occupancy = occupancy
        self.upcoming = upcoming
        self.pool_of = pool_of
        self.planned = planned
        self.exclusions: Exclusions = {}
        self.real = len(occupancy.table)
        """Rows before this one are real nodes, and the rest are `upcoming`."""
        self._defaults: dict[tuple[int, str], NodeDefaults] = {}
        nodes = [self._node(each) for each in upcoming]
        self.table = NodeTable(nodes, occupancy.table) if nodes else occupancy.table
        self.present: Mask = np.ones(len(self.table), dtype=bool)
        """The rows that count as topology domains, with their pods."""
        self.open: Mask = self.present.copy()
        """The rows that take more pods."""
        self.vacated: Mask | None = None
        """Nodes that are not `present`, and that the scheduler still counts as spread domains."""
        self.placed: Ints = np.zeros(len(self.table), dtype=np.int64)
        """How many pods have been placed on each row, apart from DaemonSet and static pods."""
        self._planned_rows = self.rows(planned.pods)
        self.placed[self._planned_rows] = [len(pods) for pods in planned.pods.values()]
        self.anti_affinity: SelectorIndex[PodTerm] = SelectorIndex()
        self.taken_off: set[str] = set()
        self.log: list[Assignment] = []
        self._free: dict[str, Ints] = {}
        self._logs: defaultdict[Hashable, list[Assignment]] = defaultdict(list)
        """The parts of `log` by label, anti-affinity term, claim and port number."""
        self._counts: dict[Trait, tuple[Ints, list[Assignment], int]] = {}
        """Each with the log that it follows, and how much of that it has counted."""
        self._add_initial_pods()
        self.initial = len(self.log)
        """The log up to here is what the upcoming nodes start with."""
        uncertain = {name for each in upcoming for name in each.template.likely_extra}
        self.largest = {name: self._sure_room(name) for name in uncertain}
        """The most that one pod may request on each row, where part of the room is a guess."""

    def rows(self, names: Iterable[str]) -> list[int]:
        row_of = self.table.row_of
        return [row_of[name] for name in names if name in row_of]

    def drop(self, rows: list[int]) -> None:
        self.present[rows] = self.open[rows] = False

    @contextmanager
    def during_a_drain(self) -> Iterator[None]:
        """Count each dropped real node as an empty spread domain, since it outlasts its pods."""
        self.vacated = ~self.present
        self.vacated[self.real :] = False
        superseded = (self.occupancy.table.row_of.get(node.name) for node in self.upcoming)
        self.vacated[[row for row in superseded if row is not None]] = False
        try:
            yield
        finally:
            self.vacated = None

    def free(self, resource: str) -> Ints:
        if resource not in self._free:
            if resource.startswith(DEVICES):
                return self.devices.free(resource)
            fresh = np.array([self._room(each, resource) for each in self.upcoming], dtype=np.int64)
            self._free[resource] = np.concatenate((self.occupancy.free(resource), fresh))
            if planned := [each[resource] for each in self.planned.requested.values()]:
                self._free[resource][self._planned_rows] -= planned
        return self._free[resource]

    def count(self, trait: Trait) -> Ints:
        """Returns how many pods on each row have this trait, whether or not it is `present`."""
        if trait in self._counts:
            counts, log, seen = self._counts[trait]
        else:
            counts = np.bincount(self.occupancy.rows_with(trait), minlength=len(self.table))
            for row in self.rows(self.planned.nodes_with(trait)):
                counts[row] += 1
            log, seen = self._log_of(trait), 0
        for assignment in log[seen:]:
            if self.occupancy.has(assignment.pod_class.pod, trait):
                counts[assignment.rows] += assignment.counts
        self._counts[trait] = counts, log, len(log)
        return counts

    def assign(self, assignment: Assignment) -> None:
        pod_class, rows, counts = assignment
        for resource, amount in pod_class.requests.items():
            if not (pod_class.devices and resource.startswith(DEVICES)):
                self.free(resource)[rows] -= counts * amount
        if pod_class.devices:
            self.devices.assign(pod_class.devices, pod_class.pods, rows, counts)
        for resource, claim in pod_class.volumes.shared:
            users = self.count(claim)[rows]
            self.free(resource)[rows] -= np.sign(users + counts) - np.sign(users)
        pod, terms = pod_class.pod, pod_class.pod.shape.anti_affinity
        if not pod.daemon and not pod.mirror:
            self.placed[rows] += counts
        for term in terms:
            self.anti_affinity.add(term.selector, term)
        self.log.append(assignment)
        ports = (each.port for each in pod.shape.ports)
        for key in {*pod.labels, *pod.labels.items(), *terms, *pod.claims, *ports}:
            self._logs[key].append(assignment)

    def takes_claims_of(self, pods: Sequence[Pod], row: int) -> bool:
        """Give these pods their devices on the row, and return whether all got them."""
        return not any(pod.device_claims for pod in pods) or self.devices.add_pods(pods, row)

    def take_off(self, pod_classes: Iterable[PodClass]) -> None:
        """Take these pods off their nodes, so that they do not stand in their own way."""
        for pod_class in pod_classes:
            bound = (pod for pod in pod_class.pods if pod.node or pod.nominated_node)
            homes = {p.key: self.occupancy.home(p) for p in bound if p.key not in self.taken_off}
            self.taken_off.update(homes)
            if rows := self.rows(homes.values()):
                distinct, counts = np.unique(rows, return_counts=True)
                self.assign(Assignment(pod_class, distinct, -counts))

    def unassign(self, assigned: Iterable[Assignment]) -> None:
        for pod_class, rows, counts in assigned:
            self.assign(Assignment(pod_class, rows, -counts))

    def planned_nodes(self, assigned: Mapping[str, Sequence[Pod]]) -> list[PlannedNode]:
        """Returns each node with these pods and those that were planned for it before."""
        places = {node.name: (node.pool, node.zone) for node in self.upcoming}
        pods = {name: list(each) for name, each in self.planned.pods.items()}
        for name, each in assigned.items():
            pods.setdefault(name, []).extend(each)
        return [PlannedNode(name, each, *places.get(name, ("", ""))) for name, each in pods.items()]

    def pods_by_node(
        self, assigned: Iterable[Assignment], pods: Mapping[PodClass, Sequence[Pod]]
    ) -> dict[str, list[Pod]]:
        """Returns the pods on each node, handing out each class's `pods` in order."""
        queues = {pod_class: iter(each) for pod_class, each in pods.items()}
        nodes: dict[str, list[Pod]] = {}
        for pod_class, rows, counts in assigned:
            for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
                name = self.table.nodes[row].name
                nodes.setdefault(name, []).extend(islice(queues[pod_class], count))
        return nodes

    def in_pool(self, pool: str, zone: str) -> Mask:
        """Returns the rows of this pool in this zone, or in any zone if it is ""."""
        mask: Mask = self._pools.codes == self._pools.code_of.get(pool, -1)
        if zone:
            zones = self.table.column(ZONE_LABEL)
            mask &= zones.codes == zones.code_of.get(zone, -1)
        return mask

    def excluded(self, exclusion: Exclusion) -> Mask:
        mask = self.in_pool(exclusion.pool, exclusion.zone)
        if exclusion.ready_until is None:
            mask[: self.real] = False
        else:
            mask &= self._ready_changed <= exclusion.ready_until
        return mask

    @cached_property
    def devices(self) -> DeviceRows:
        devices = DeviceRows(self.occupancy, self.upcoming, self.present)
        for name, pods in self.planned.pods.items():
            devices.add_pods(pods, self.table.row_of[name])
        return devices

    @cached_property
    def upcoming_rows(self) -> Ints:
        """Returns the upcoming rows, in an order that does not depend on when each was added."""
        keys = [
            (node.pool, zone_of(node), node.name not in self.occupancy.table.row_of, row)
            for row, node in enumerate(self.upcoming, self.real)
        ]
        return np.array([key[-1] for key in sorted(keys)], dtype=np.int64)

    @cached_property
    def rank(self) -> Ints:
        """Returns each row's position when real rows come first, and then `upcoming_rows`."""
        return np.concatenate((np.arange(self.real), self.upcoming_rows)).argsort()

    @cached_property
    def _ready_changed(self) -> Floats:
        real = [node.ready_changed for node in self.occupancy.table.nodes]
        return np.array(real + [each.ready_changed for each in self.upcoming], dtype=float)

    @cached_property
    def _pools(self) -> Column[str]:
        real = (self.pool_of.get(node.name) for node in self.occupancy.table.nodes)
        return Column([*real, *(node.pool for node in self.upcoming)])

    def _log_of(self, trait: Trait) -> list[Assignment]:
        """Returns a short log that has, and will get, every pod with this trait."""
        if not isinstance(trait, Selected):
            return self._logs[trait.port if isinstance(trait, HostPort) else trait]
        needed = anchor(trait.terms[0].selector, self.occupancy.index.count)
        labels = headings(needed) if needed else []
        return self._logs[labels[0]] if len(labels) == 1 else self.log

    def _node(self, node: Upcoming) -> Node:
        template, key = node.template, (id(node.template), node.zone)
        if key not in self._defaults:
            self._defaults[key] = node_defaults(self.occupancy, template, node.zone)
        labels, allocatable = self._defaults[key].labels, template.allocatable
        return Node(name=node.name, labels=labels, taints=template.taints, allocatable=allocatable)

    def _room(self, node: Upcoming, resource: str) -> int:
        template = node.template
        if resource.startswith(ATTACHMENTS):
            return template.attach_limits.get(resource.removeprefix(ATTACHMENTS), LARGEST)
        room = template.allocatable.get(resource, 0) + template.likely_extra.get(resource, 0)
        return room - template.static_requests.get(resource, 0)

    def _sure_room(self, resource: str) -> Ints:
        extra = np.zeros(len(self.table), dtype=np.int64)
        extra[self.real :] = [each.template.likely_extra.get(resource, 0) for each in self.upcoming]
        return np.where(extra > 0, self.free(resource) - extra, LARGEST)

    def _add_initial_pods(self) -> None:
        """Assign each upcoming node its daemons, and the pods of the real node of its name."""
        occupancy = self.occupancy
        assigned: dict[int, tuple[Pod, list[int]]] = {}
        for row, node in enumerate(self.upcoming, self.real):
            pods = self._defaults[id(node.template), node.zone].daemons
            if node.name in occupancy.table.row_of:
                self.drop([occupancy.table.row_of[node.name]])
                bound = occupancy.residents(node.name)
                if node.template.static_requests:
                    watched = {f"{each.namespace}/{each.name}" for each in occupancy.daemon_sets}
                    static = (p for p in bound if p.mirror or p.daemon)
                    counted = {p.key for p in static if p.daemon_set not in watched}
                    bound = [pod for pod in bound if pod.key not in counted]
                owners = {(pod.namespace, pod.owner) for pod in bound}
                pods = bound + [pod for pod in pods if (pod.namespace, pod.owner) not in owners]
            for pod in pods:
                assigned.setdefault(id(pod), (pod, []))[1].append(row)
        for pod, rows in assigned.values():
            ones = np.ones(len(rows), np.int64)
            self.assign(Assignment(class_of(occupancy, [pod]), np.array(rows), ones))
