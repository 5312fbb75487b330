"""A replacement that is proposed or under way."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from scaler.decisions.cluster.pool_vms import ClusterVms, PoolVms
from scaler.decisions.pools.prices import LIST_CURRENCY
from scaler.model.clock import MINUTE
from scaler.model.disruption import ReplacementReason
from scaler.model.nodes import Node
from scaler.model.report import VmState
from scaler.model.settings import Settings

ORDERING_TIME = MINUTE
"""What is missing after this long is not ordered again."""
ROUNDING = 1.0
"""Kubernetes rounds the time at which a node became ready down to the second."""
NODES_PER_DRAIN_SLOT = 10
"""Old and new nodes are both paid for until the last drain, so a replacement is kept small."""
MOST_NODES = 50
MOST_PODS = 500


def largest_batch(at_once: int | None, settings: Settings) -> int:
    """Returns how many nodes one plan may replace, if disruption limits let so many go at once."""
    slots = min(settings.max_drain_parallelism, at_once or settings.max_drain_parallelism)
    return max(1, min(MOST_NODES, slots * NODES_PER_DRAIN_SLOT))


class ReplacementPlan(Struct, frozen=True, kw_only=True):
    """Some nodes, and the new ones that are to take their pods."""

    reason: ReplacementReason = ReplacementReason.SAVING
    nodes: tuple[str, ...]
    orders: Mapping[str, int]
    saving: float
    """The hourly saving once all of the nodes have gone."""
    currency: str = LIST_CURRENCY
    shares: Mapping[str, float]
    """Each node's part of that saving."""
    since: float
    ordered_at: float | None = None
    """None while it is only proposed."""
    progress_at: float = 0.0
    """When it was ordered, or one of its nodes last left."""
    pool: str = ""
    """The pool whose rollout it is part of. This and the rest are only for outdated nodes."""
    cause: str = ""
    """What is outdated about the first node."""
    first_size: int = 0
    """How many nodes it began with."""
    spare: tuple[str, ...] = ()
    """New nodes that were there before the order."""
    restarted: tuple[str, ...] = ()
    """Stopped VMs that were started for it. `VmStartup` forgets a start after a while."""
    canary: bool = False
    awaits: str = ""
    """What the new nodes lack, although they are Ready. No drain starts meanwhile."""

    def __str__(self) -> str:
        names = ", ".join(self.nodes[:3])
        more = f" and {len(self.nodes) - 3} more" if len(self.nodes) > 3 else ""
        return f"{names}{more} with {self.purchase}"

    @property
    def purchase(self) -> str:
        bought = " and ".join(f"{count} of pool {pool}" for pool, count in self.orders.items())
        return bought or "nodes that are there already"

    @property
    def status(self) -> str:
        """Returns what is said of each of its nodes once it is ordered."""
        return f"being replaced by {self.purchase}"

    @property
    def purpose(self) -> str:
        if self.pool:
            return f"because {self.cause}"
        return f"which saves {self.saving:.3f} {self.currency} an hour"

    @property
    def has_removed_a_node(self) -> bool:
        return self.ordered_at is not None and self.progress_at > self.ordered_at

    def new_nodes(self, pool: PoolVms) -> list[Node]:
        """Returns the nodes that joined since the order. Azure does not say which a resize made."""
        if self.ordered_at is None or pool.name not in self.orders:
            return []
        since = self.ordered_at - ROUNDING
        return [
            node
            for machine in pool.having(VmState.READY)
            if (node := machine.node) and node.ready_changed > since
            # An old node that has only become Ready again is no canary.
            if not self.pool
            or machine.is_newer_than(since)
            or pool.startup.restarting(machine.instance)
            or machine.name in self.restarted
        ]

    def with_restarted(self, vms: ClusterVms) -> Self:
        """Returns the plan with the VMs that were lately started added to `restarted`."""
        if (pool := vms.pools.get(self.pool)) is None:
            return self
        names = (each.name for each in pool.machines if pool.startup.restarting(each.instance))
        return replace(self, restarted=tuple(sorted({*self.restarted, *names})))

    def all_new_nodes(self, vms: ClusterVms) -> list[Node]:
        bought = [node for pool in vms.pools.values() for node in self.new_nodes(pool)]
        if not self.spare or self.pool not in vms.pools:
            return bought
        ready = vms.pools[self.pool].having(VmState.READY)
        return bought + [each.node for each in ready if each.node and each.name in self.spare]

    def lacking(self, pool: PoolVms) -> int:
        """Returns how many ordered nodes of the pool are neither here nor on the way."""
        lacking = self.orders[pool.name] - pool.on_the_way - len(self.new_nodes(pool))
        # A canary that has failed is not bought again.
        return lacking - (pool.count(VmState.FAILED) if self.canary else 0)


class ReplacementBackoff(Struct, frozen=True, kw_only=True):
    """A pool's back-off, after a replacement that was to use its nodes has failed."""

    why: str
    until: float
    duration: float
