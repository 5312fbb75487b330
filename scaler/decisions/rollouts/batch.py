"""Putting a batch together: outdated nodes, and as many new ones as their pods need."""

import math
from collections.abc import Collection, Sequence
from enum import Enum, auto

from scaler.decisions.cluster.pool_vms import PoolVms
from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.rules.utilization import too_full
from scaler.decisions.scale_down.floors import Floors
from scaler.decisions.scale_up.misfits.records import as_exclusions
from scaler.decisions.scale_up.result import ScaleUp
from scaler.decisions.simulations import (
    place_headroom,
    pods_to_move,
    pools_by_node,
    simulate_usable_nodes,
)
from scaler.decisions.situation import Situation
from scaler.model.nodes import Node
from scaler.model.pods import Pod


class Refusal(Enum):
    NO_ROOM = auto()
    """It needs more new nodes than may be added."""
    NO_FIT = auto()


class Batch:
    """Simulates the drains in turn, with every outdated node closed to the pods that move."""

    def __init__(
        self,
        pool: PoolVms,
        situation: Situation,
        scale_up: ScaleUp,
        *,
        spare: Collection[str],
        leaving: Collection[str],
        room: int,
    ) -> None:
        """`spare` are idle new nodes, which count as bought. `room` is how many may be added."""
        self.nodes: list[str] = []
        self.pods = 0
        self._pool, self._situation, self._spare, self._room = pool, situation, spare, room
        self._template = situation.next_nodes[pool.name].template
        self._floors = Floors(situation)
        self._capacity = 0.0
        self._for_minimums = 0
        self._added: list[str] = []
        self._tries = 0
        self._zones: list[str] = []
        self._simulation = simulation = simulate_usable_nodes(situation)
        incoming = [pod for pod, _ in scale_up.for_pods.placed.on_usable_nodes]
        simulation.place(incoming, as_exclusions(scale_up.misfits), pools_by_node(situation))
        simulation.close(scale_up.requests.booked)
        place_headroom(simulation, situation)
        simulation.close({*situation.outdated, *leaving}.difference(spare))
        if self._template:
            # Azure chooses the zones of the whole order while the old nodes are still there.
            self._next_zones = simulation.next_zones(pool.name, self._template)

    @property
    def to_buy(self) -> int:
        return len(self._added)

    def take(self, machine: Machine, node: Node) -> Refusal | None:
        """Add the node and the new ones that it needs, or change nothing and return why."""
        pods, before = pods_to_move(node.name, self._situation), self.to_buy
        for_minimum = self._floors.refusal(self._pool, machine, ()) is not None
        size = self._size_in_new_nodes(node)
        capacity = self._capacity + size * self._share_to_replace(node, pods)
        least = max(
            math.ceil(round(capacity, 3)) - len(self._spare),
            self._for_minimums + for_minimum,
            before,
        )
        # Pods pack less well on smaller nodes, and only one zone may suit them.
        most = least + math.ceil(size) + len(self._template.zones if self._template else ())
        for count in range(least, most + 1):
            if count > self._room:
                return self._undo(before, Refusal.NO_ROOM)
            self._grow_to(count)
            if self._simulation.move_off(node.name, pods) is not None:
                break
        else:
            return self._undo(before, Refusal.NO_FIT)
        if not for_minimum:
            self._floors.spend(self._pool, machine, ())
        self._capacity, self._for_minimums = capacity, self._for_minimums + for_minimum
        self.nodes.append(node.name)
        self.pods += len(pods)
        return None

    def why_no_fit(self, node: Node) -> str:
        """Returns the scheduler's reason for keeping one of the node's pods off a new node."""
        before = self.to_buy
        self._grow_to(before + 1)
        pods, new = self._needing_a_place(node), self._added[-1:]
        refused = ((pod, self._simulation.refusal(pod, new)) for pod in pods if new)
        found = next(((pod, words) for pod, words in refused if words), None)
        self._undo(before, Refusal.NO_FIT)
        no_fit = f"would not fit on new nodes of pool {self._pool.name}"
        if found is None:
            return f"its pods {no_fit}"
        pod, words = found
        if pod.uid:
            return f"its pods {no_fit} (pod {pod.key}: {words})"
        return f"its headroom {no_fit} ({words})"

    def _needing_a_place(self, node: Node) -> list[Pod]:
        """Returns its pods, those about to be bound to it, and the headroom that it affects."""
        placed_on = self._simulation.moved_onto
        pods = [*pods_to_move(node.name, self._situation), *placed_on(node.name)]
        if all(pod.uid for pod in pods):
            return pods
        # Once some headroom moves, all of it is placed anew.
        in_pool = (pod for machine in self._pool.machines for pod in placed_on(machine.name))
        return [*pods, *{pod.shape: pod for pod in in_pool if not pod.uid}.values()]

    def _size_in_new_nodes(self, node: Node) -> float:
        new = self._template.capacity.get("cpu") if self._template else None
        return node.capacity.get("cpu", 0) / new if new and node.capacity.get("cpu") else 1.0

    def _share_to_replace(self, node: Node, pods: Sequence[Pod]) -> float:
        """Returns 1 for a busy node. An underused one gets less, or its pods would move twice."""
        if not pods:
            return 0.0
        situation, pool = self._situation, self._pool.pool
        every = situation.snapshot.cluster.pods_on(node.name)
        busy = too_full(node, every, pool, situation.settings, situation.now, situation.devices.use)
        return 1.0 if busy else pool.utilization_threshold

    def _grow_to(self, count: int) -> None:
        while self._template and len(self._added) < count:
            if len(self._zones) == len(self._added):
                self._zones.append(next(self._next_zones))
            self._tries += 1
            name, zone = f"{self._pool.name}/{self._tries}", self._zones[len(self._added)]
            self._simulation.add(name, self._pool.name, self._template, zone)
            self._added.append(name)

    def _undo(self, count: int, refusal: Refusal) -> Refusal:
        self._simulation.drop(self._added[count:])
        del self._added[count:]
        return refusal
