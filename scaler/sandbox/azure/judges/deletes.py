"""Notes each write that an autoscaler must never make. Azure itself would carry them all out."""

from collections.abc import Callable, Sequence

from scaler.model.clock import Clock
from scaler.sandbox.azure.judges.purchases import PurchaseJudge
from scaler.sandbox.azure.state import Pool, Vm


class Judge:
    def __init__(self, is_busy: Callable[[str], bool], clock: Clock) -> None:
        self.violations: list[str] = []
        self.repeated_deletes: list[tuple[str, str]] = []
        self.purchases = PurchaseJudge(clock, self.violations)
        self._is_busy = is_busy

    def resized(self, pool: Pool, before: int, after: int) -> None:
        working = sum(vm.ready for vm in pool.active())
        booting = [vm.created for vm in pool.active() if not vm.ready and vm.state != "Failed"]
        self.purchases.resized(pool.name, len(pool.zones) or 1, working, after - before, booting)
        if after < before:
            self.violations.append(f"a write lowered {pool.name} from {before} to {after}")

    def updated_agent_pool(self, pool: Pool, side_effects: Sequence[str]) -> None:
        self.violations += [f"a write to {pool.name} {effect}" for effect in side_effects]

    def ended_anothers_operation(self, pool: Pool, state: str) -> None:
        self.violations.append(f"a write ended someone else's operation on {pool.name} ({state})")

    def named_no_ids(self, kind: str, pool: Pool) -> None:
        self.violations.append(f"a {kind} of {pool.name} did not name its instances")

    def stopped(self, kind: str, vms: Sequence[Vm]) -> None:
        self.violations += [
            f"a {kind} of {vm.pool.name} took the busy node {vm.name}"
            for vm in vms
            if self._is_busy(vm.name)
        ]

    def asked_to_delete(self, pool: Pool, ids: Sequence[str]) -> None:
        self.repeated_deletes += [
            (pool.name, each)
            for each in ids
            if each in pool.vms and pool.vms[each].state == "Deleting"
        ]
