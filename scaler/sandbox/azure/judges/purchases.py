"""Notes each purchase for pods that an earlier one has served already, or could not serve."""

import math
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from scaler.model.clock import HOUR, MINUTE, Clock
from scaler.sandbox.azure.machines import Machine

_UNUSED_FOR = 50.0
"""Seconds after which a node that has started and has no pod was of no use."""
_IN_FLIGHT = 10.0
"""A resize may arrive so long after the pods that it was sent for have been deleted."""


@dataclass
class _Purchase:
    pool: str
    at: float
    vms: int
    pods: frozenset[str]
    """Uids of all that were waiting."""
    repeat: bool
    started_at: dict[str, float] = field(default_factory=dict)
    """By node: when it finished starting, or will have run out of time to."""
    working: set[str] = field(default_factory=set)
    unused: set[str] = field(default_factory=set)


class PurchaseJudge:
    """It sees only what Azure and the API server see. Safe to share between threads.

    After a round of no use, a pool may get only probes: one node (in each zone), and each after
    twice the last interval.
    """

    def __init__(self, clock: Clock, violations: list[str]) -> None:
        self.provision_time = 15 * MINUTE
        self.startup_time = 15 * MINUTE
        self.first_interval = 5 * MINUTE
        self.longest_interval = 2 * HOUR
        self.is_wanted_anyway: Callable[[str, int], bool] = lambda pool, staying: False
        """Whether a pool with so many working nodes may scale up with no pod waiting."""
        self.replaceable: dict[str, int] = {}
        """By pool: how many VMs it may get in place of outdated ones, whichever pods wait."""
        self._clock, self._violations = clock, violations
        self._lock = threading.Lock()
        self._waiting: set[str] = set()
        self._deleted_at: dict[str, float] = {}
        """By pod that was deleted while it waited, and that no purchase has counted."""
        self._used: set[str] = set()
        self._purchases: list[_Purchase] = []

    def saw_pod(self, uid: str, node: str, *, gone: bool = False) -> None:
        """Call it for each change to a workload pod."""
        with self._lock:
            if gone and uid in self._waiting and not any(uid in p.pods for p in self._purchases):
                self._deleted_at[uid] = self._clock()
            if node or gone:
                self._waiting.discard(uid)
            else:
                self._waiting.add(uid)
            if node and not gone:
                self._used.add(node)

    def forget(self) -> None:
        """Call it when a pod has shown that what made the earlier purchases useless is over."""
        with self._lock:
            self._purchases.clear()

    def saw_machines(self, machines: Iterable[Machine], tainted: Collection[str] = ()) -> None:
        """Call it whenever a VM has changed. `tainted` are ids of those with a start-up taint."""
        with self._lock:
            self._note_unused()
            self._purchases = [each for each in self._purchases if each.pods & self._waiting]
            for each in self._purchases:
                each.working.clear()
            if not self._purchases:
                return
            for machine in machines:
                if machine.ready and (purchase := self._purchase_of(machine)):
                    is_starting = machine.awaited or machine.vm_id in tainted
                    at = self._clock() + (self.startup_time if is_starting else 0)
                    earlier = purchase.started_at.get(machine.name, math.inf)
                    purchase.started_at[machine.name] = min(at, earlier)
                    purchase.working.add(machine.name)

    def resized(
        self, pool: str, zones: int, working: int, vms: int, booting: Collection[float] = ()
    ) -> None:
        """`booting` are the creation times of the VMs that are neither Ready nor failed."""
        with self._lock:
            if vms <= 0 or not self._waiting:
                return
            self._note_unused()
            now, deleted_at, self._deleted_at = self._clock(), self._deleted_at, {}
            just_deleted = (uid for uid, at in deleted_at.items() if now <= at + _IN_FLIGHT)
            pods = frozenset(self._waiting).union(just_deleted)
            earlier = [each for each in self._purchases if each.pool == pool and pods <= each.pods]
            earlier = [each for each in earlier if not self._is_lost(each, booting)]
            # Once a node has been used, those before it say nothing about the pool.
            useful = [n for n, each in enumerate(earlier) if each.started_at.keys() & self._used]
            earlier = earlier[max(useful, default=0) :]
            repeat = self._is_repeat(earlier, zones) and not self.is_wanted_anyway(pool, working)
            repeat = repeat and vms > self.replaceable.get(pool, 0)
            self._purchases.append(_Purchase(pool, now, vms, pods, repeat))
            if not repeat:
                return
            # Each zone may be tried once without waiting.
            probes = sum(each.repeat for each in earlier) - (zones - 1)
            wait = min(self.first_interval * 2**probes, self.longest_interval) if probes >= 0 else 0
            if vms > zones or now < earlier[-1].at + wait:
                self._violations.append(
                    f"{pool} got {vms} more VMs for the same {len(pods)} pods, "
                    f"{now - earlier[-1].at:.0f} s after {earlier[-1].vms} that they did not use"
                )

    def _is_lost(self, purchase: _Purchase, booting: Collection[float]) -> bool:
        """Returns whether all its VMs failed or never joined. Their successors are no new probe."""
        now = self._clock()
        if purchase.started_at or now < purchase.at + 1:
            return False
        made_since = (at for at in booting if purchase.at - 0.1 <= at < now - 0.1)
        return all(now >= at + self.provision_time - 1 for at in made_since)

    def _is_repeat(self, earlier: list[_Purchase], zones: int) -> bool:
        if any(len(each.unused - self._used) >= each.vms for each in earlier):
            return True
        idle = sum(len(each.working - self._used) for each in earlier)
        return bool(earlier) and idle >= zones * max(len(each.pods) for each in earlier)

    def _note_unused(self) -> None:
        long_ago = self._clock() - _UNUSED_FOR
        for each in self._purchases:
            each.unused.update(name for name in each.working if each.started_at[name] <= long_ago)

    def _purchase_of(self, machine: Machine) -> _Purchase | None:
        ours = (each for each in reversed(self._purchases) if each.pool == machine.pool)
        return next((each for each in ours if each.at <= machine.created + 0.1), None)
