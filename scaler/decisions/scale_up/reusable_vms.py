"""VMs that are quicker to bring back than new ones are to make."""

import math
from collections.abc import Collection, Mapping, Sequence

from scaler.decisions.cluster.pool_vms import PoolVms
from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.limits.failed_starts import gets_another_try
from scaler.decisions.rules.node_readiness import is_usable, unexpected_taints
from scaler.decisions.simulations import placeholder, zone_of
from scaler.decisions.situation import Situation
from scaler.model.pods import Pod
from scaler.model.report import VmState
from scaler.scheduling.placement.simulation import Simulation


def reusable_vms(pool: PoolVms, held: Collection[str], situation: Situation) -> list[Machine]:
    """Returns the nodes whose removal can still be undone, and then the stopped VMs."""
    template = situation.next_nodes[pool.name].template
    leaving = [
        machine
        for machine in pool.having(VmState.DRAINING, VmState.DRAINED)
        if machine.node and is_usable(machine.node)
        if not (template and unexpected_taints(machine.node, template, situation.settings))
    ]
    if pool.name in held or not pool.members.scale_set.can_start_vms:
        return leaving
    return leaving + [m for m in pool.having(VmState.STOPPED) if _may_start(m, pool, situation)]


def place_on_reusable(
    simulation: Simulation,
    pods: Sequence[Pod],
    reusable: Mapping[str, Collection[Machine]],
    situation: Situation,
) -> tuple[dict[str, list[Machine]], list[Pod]]:
    """Returns the reusable VMs that are needed, by pool, and the pods that still have no node."""
    needed: dict[str, list[Machine]] = {}
    left = list(pods)
    for states in ((VmState.DRAINING, VmState.DRAINED), (VmState.STOPPED,)):
        offered = {}
        for pool, machines in reusable.items():
            template = situation.next_nodes[pool].template
            for machine in machines:
                if left and template and machine.state in states:
                    name, zone = placeholder(machine), zone_of(machine, template)
                    offered[name] = pool, machine
                    simulation.add(name, pool, template, zone, _ready_changed(machine))
        if offered:
            placement = simulation.place(left)
            left, used = placement.left, set(placement.nodes.values())
            simulation.drop(offered.keys() - used)
            for name, (pool, machine) in offered.items():
                if name in used:
                    needed.setdefault(pool, []).append(machine)
    return needed, left


def _ready_changed(machine: Machine) -> float:
    """Returns when it became Ready. A stopped VM counts as newer than every refused node."""
    is_running = machine.state is not VmState.STOPPED
    return machine.node.ready_changed if machine.node and is_running else math.inf


def _may_start(machine: Machine, pool: PoolVms, situation: Situation) -> bool:
    if machine.instance.power not in ("stopped", "deallocated"):
        return False
    # An outdated VM is started only if no new one can be had, or new ones do not work.
    can_buy = pool.members.size < pool.pool.maximum and pool.name not in situation.stopped_rollouts
    if machine.name in situation.outdated and can_buy:
        return False
    failed = situation.learned.failed_starts.get(machine.instance.vm_id)
    return failed is None or (gets_another_try(failed, pool) and situation.now >= failed.until)
