"""The delete task: remove a pool's drained and failed VMs by id, in one call.

A node is confirmed empty and marked before its VM is named to Azure. From then on nobody may give
it back to the scheduler, unless it is certain that no delete for it is under way.
"""

import logging

from msgspec import Struct
from msgspec.structs import replace

from scaler.decisions.rules.eviction import is_shutting_down, is_workload
from scaler.kube.api import Refused
from scaler.kube.decode import Undecodable
from scaler.kube.nodes import LiveNode, registered_provider_ids
from scaler.model.azure.calls import Call
from scaler.model.azure.errors import AzureFailure, Cause
from scaler.model.azure.inventory import Instance, ScaleSet
from scaler.model.marks import DELETION_TAINT, Phase
from scaler.model.operations import LATE_WRITE_BOUND, Delete, Operation, State, Vm
from tasks.azure.client import Accepted
from tasks.gate import OutOfBudget
from tasks.inventory import MOST_ASKED_ABOUT, read_members
from tasks.step import TRANSIENT, Step, may_have_applied, require_free

log = logging.getLogger(__name__)


class _Cleared(Struct):
    """A VM that may be deleted now."""

    vm: Vm
    instance: Instance
    node: LiveNode | None = None
    first_try: bool = False
    """No earlier delete for it can still be on its way to Azure."""


def run(step: Step, delete: Delete) -> Operation:
    if delete.force and not step.pools.force_delete:
        return step.end(State.CANCELLED, "force delete is not enabled")
    call = Call.DEALLOCATE if delete.deallocate else step.pools.delete_call
    step.tools.gate.require(call, step.operation.pool)
    step.check_lock()
    asked = [vm.instance_id for vm in delete.vms[:MOST_ASKED_ABOUT]]
    members = read_members(step, ask_about=asked, before_delete=True)
    listed = {instance.vm_id: instance for instance in members.instances}
    present = [(vm, listed[vm.vm_id]) for vm in delete.vms if vm.vm_id in listed]
    wanted = [pair for pair in present if _is_leaving(pair[1], delete) == delete.force]
    if not wanted:
        if present:
            return step.accepted(None, "Azure is already removing them")
        return step.end(State.SUCCEEDED, "the VMs are gone")
    require_free(members.scale_set)
    # The rest of a Flexible set's batch may be protected, and waits for a later delete.
    known = [p for p in wanted if p[0].instance_id in asked or not members.scale_set.flexible]
    cleared = [_Cleared(*pair) for pair in wanted] if delete.force else _clear(step, known)
    if not cleared:
        return step.end(State.SUPERSEDED, "none of the VMs may be removed any more")
    passed_over = {vm for vm, _ in wanted} - {each.vm for each in cleared}
    delete = replace(delete, vms=tuple(vm for vm in delete.vms if vm not in passed_over))
    reply = _send(step, delete, members.scale_set, cleared)
    note = f"instances {', '.join(each.vm.instance_id for each in cleared)}"
    if isinstance(sent := step.operation.intent, Delete) and sent.force_refused:
        note += f"; not forced, as Azure refused that ({sent.force_refused})"
    return step.accepted(reply, note)


def _is_leaving(instance: Instance, delete: Delete) -> bool:
    return instance.deleting or (delete.deallocate and instance.power.startswith("deallocat"))


def _clear(step: Step, wanted: list[tuple[Vm, Instance]]) -> list[_Cleared]:
    step.check_permit()
    cleared, nodeless = [], []
    for vm, instance in wanted:
        if step.out_of_time():
            break
        if live := LiveNode.get(step.tools.api, vm.name):
            try:
                if marked := _mark(step, vm, instance, live):
                    cleared.append(marked)
            except (Refused, Undecodable) as error:
                log.warning("Node %s is left for a later delete: %s", vm.name, error)
                step.note_refusal(error)
        elif not instance.protected:
            nodeless.append((vm, instance))
    if nodeless:
        # It may have joined under another name.
        joined = registered_provider_ids(step.tools.api)
        cleared += [_Cleared(vm, each) for vm, each in nodeless if each.provider_id not in joined]
    return cleared


def _mark(step: Step, vm: Vm, instance: Instance, live: LiveNode) -> _Cleared | None:
    removal, now = live.node.removal, step.now()
    if removal is None or removal.vm_id != vm.vm_id or removal.phase is Phase.DRAINING:
        return None
    first_try = removal.phase is Phase.DRAINED or now > removal.since + LATE_WRITE_BOUND
    pods = step.pods_on(vm.name)
    busy = any(is_workload(pod, now) for pod in pods)
    open_to_pods = not live.node.taint(DELETION_TAINT)
    if busy or open_to_pods or instance.protected or (first_try and live.node.scale_down_disabled):
        if first_try:
            live.undo_removal()
        return None
    if any(is_shutting_down(pod, now) for pod in pods):
        return None
    live.record(replace(removal, phase=Phase.MARKED, since=now, operation=step.operation.id))
    return _Cleared(vm, instance, live, first_try)


def _send(step: Step, delete: Delete, scale_set: ScaleSet, cleared: list[_Cleared]) -> Accepted:
    before = step.operation
    step.before_write(lock=True, intent=delete)
    try:
        return _write(step, delete, scale_set, [each.instance for each in cleared])
    except (AzureFailure, OutOfBudget) as failure:
        if not may_have_applied(failure):
            step.nothing_was_written(before)
        if _is_final(failure):
            for each in cleared:
                if each.node and each.first_try:
                    each.node.undo_removal()
        raise


def _is_final(failure: Exception) -> bool:
    return (
        isinstance(failure, AzureFailure)
        and failure.error.cause not in TRANSIENT
        and failure.error.cause not in (Cause.THROTTLED, Cause.BUSY)
    )


def _write(step: Step, delete: Delete, scale_set: ScaleSet, vms: list[Instance]) -> Accepted:
    pools = step.pools
    if delete.deallocate:
        return pools.deallocate(scale_set, vms)
    try:
        return pools.delete(scale_set, vms, force=pools.force_delete)
    except AzureFailure as failure:
        if failure.error.cause is not Cause.FORCE_REFUSED or delete.force:
            raise
        log.warning("Pool %s is sent a plain delete: %s", step.operation.pool, failure.error)
        step.note_progress(intent=replace(delete, force_refused=str(failure.error)))
    return pools.delete(scale_set, vms, force=False)
