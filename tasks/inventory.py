"""The inventory task: one reading of Azure, stored for the planner."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from scaler.decisions.rules.vm_ages import in_our_time
from scaler.kube.access import check_self, worker_needs
from scaler.ledger import catalogue
from scaler.model.azure.errors import AzureFailure
from scaler.model.azure.inventory import Members, Reading, ScaleSet
from scaler.model.operations import Operation, Read, State, Subject
from tasks.azure.permissions import read_grants
from tasks.step import Step

RECENT = 30.0
MOST_ASKED_ABOUT = 40
"""VMs of a Flexible set that one step has time to ask about one by one."""


def run(step: Step, read: Read) -> Operation:
    if read.subject is Subject.MEMBERS:
        read_members(step)
    elif read.subject in catalogue.SUBJECTS:
        _read_for_catalogue(step, read)
    else:
        with _reading(step, read) as began:
            value = _fetch(step, read)
            if read.subject is Subject.SETS:
                step.tools.clock.azure_ahead(step.tools.azure.date, asked_at=began)
            step.tools.ledger.readings.put(read, value, at=began)
    return step.end(State.SUCCEEDED, "read")


def read_members(
    step: Step,
    *,
    expected_capacity: int = 0,
    trust_etag: bool = False,
    ask_about: Collection[str] = (),
    before_delete: bool = False,
) -> Members:
    """Read the operation's pool afresh, and share what was read.

    With `trust_etag`, a recent list stands if the set has not changed since. A large pool takes
    several calls to list, and a burst would run out of them. `ask_about` has the instance ids
    whose protection must be certain.
    """
    pool, azure = step.operation.pool, step.tools.azure
    read = Read(Subject.MEMBERS, pool)
    with _reading(step, read) as began:
        last = step.tools.ledger.readings.members(pool)
        scale_set = step.pools.scale_set(pool)
        if trust_etag and (recent := _recent_and_unchanged(last, scale_set, began)):
            return recent
        if scale_set.flexible:
            ask_about = {*ask_about, *_last_seen_protected(last.value)}
        members = Members(scale_set, azure.instances(scale_set, ask_about))
        if scale_set.capacity < max(members.staying, expected_capacity):
            # A GET has been seen to show 0 for a moment. The list follows again, because only an
            # ETag from before the list vouches for it.
            again = step.pools.scale_set(pool)
            if again != scale_set:
                members = Members(again, azure.instances(again, ask_about))
    ahead = step.tools.clock.azure_ahead(azure.date, asked_at=began)
    members = in_our_time(members, last, azure_ahead=ahead, now=step.now())
    step.tools.ledger.readings.put(read, replace(members, before_delete=before_delete), at=began)
    return members


def _read_for_catalogue(step: Step, read: Read) -> None:
    began, store = step.now(), step.tools.ledger.catalogue
    try:
        store.put(read.subject, Reading(value=_fetch(step, read), at=began, tried=began))
    except AzureFailure as failure:
        store.put(read.subject, Reading(error=failure.error, tried=began))
        raise


def _last_seen_protected(known: Members | None) -> list[str]:
    """Returns the ids to ask about again. A Flexible set's list may hide their protection."""
    protected = [vm.instance_id for vm in known.instances if vm.protected] if known else []
    return protected[:MOST_ASKED_ABOUT]


def _recent_and_unchanged(
    reading: Reading[Members], scale_set: ScaleSet, now: float
) -> Members | None:
    if (known := reading.value) is None or now > reading.at + RECENT:
        return None
    same = (known.scale_set.etag, known.size) == (scale_set.etag, scale_set.capacity)
    certain = known.unlisted == known.most_unlisted and not known.before_delete
    return replace(known, scale_set=scale_set) if same and certain else None


@contextmanager
def _reading(step: Step, read: Read) -> Iterator[float]:
    began = step.now()
    try:
        yield began
    except AzureFailure as failure:
        step.tools.ledger.readings.fail(read, failure.error, at=began)
        raise


def _fetch(step: Step, read: Read) -> object:
    azure = step.tools.azure
    readers: dict[Subject, Callable[[], object]] = {
        Subject.SETS: step.pools.scale_sets,
        Subject.SIZES: lambda: azure.sizes(read.location),
        Subject.QUOTAS: lambda: azure.quotas(read.location),
        Subject.SUBNETS: lambda: azure.subnet(read.target),
        Subject.PRICES: lambda: azure.prices(read.location, read.sizes),
        Subject.SIZE_DETAILS: lambda: azure.size_details(read.location),
        Subject.PRICE_LIST: lambda: azure.prices(read.location, None),
        Subject.AUTOSCALE_SETTINGS: azure.autoscale_settings,
        Subject.PERMISSIONS: lambda: read_grants(azure, read.target),
        Subject.WORKER: lambda: check_self(step.tools.api, worker_needs(step.settings)),
    }
    return readers[read.subject]()
