"""What the workers have read from Azure."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Generic, TypeVar

from msgspec import Struct

from scaler.model.access import Grant, SelfCheck
from scaler.model.azure.errors import AzureError

T = TypeVar("T")

SCALE_SET_POOL = "VirtualMachineScaleSets"


def is_under_way(provisioning_state: str) -> bool:
    return provisioning_state.lower() not in ("succeeded", "failed", "canceled", "cancelled")


class AgentPool(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """AKS's side of a scale set."""

    name: str
    type: str = SCALE_SET_POOL
    etag: str = ""
    count: int = 0
    """As AKS shows it, which need not be what the scale set has."""
    state: str = "Succeeded"
    system: bool = False
    stopped: bool = False
    autoscaled: bool = False
    deallocates: bool = False
    """Its scale-down mode is Deallocate, so a higher count starts stopped VMs first."""
    unfinished_upgrade: str = ""
    labels: Mapping[str, str] = {}
    taints: tuple[str, ...] = ()
    max_pods: int = 0
    os_sku: str = ""
    own_labels: Mapping[str, str] = {}
    """Those that AKS adds and only its API foretells, without their prefix."""
    gpu_instance_profile: str = ""
    linked: tuple[str, ...] = ()
    """The lower-cased ids that a write sends back. Azure checks our rights on each."""
    pod_ranges: int = 0
    """The most nodes that the cluster's pod network has room for; 0 if it sets no limit."""
    cluster_state: str = "Succeeded"
    scale_sets: int = 1
    """Like `cluster_state`, known only from the list of all scale sets."""

    @property
    def busy(self) -> bool:
        return is_under_way(self.state)

    @property
    def failed(self) -> bool:
        return self.state.lower() == "failed"

    @property
    def unsupported(self) -> str:
        if self.type.lower() == SCALE_SET_POOL.lower():
            return ""
        return f"its type, {self.type}, is unsupported: only {SCALE_SET_POOL} pools are scaled"

    @property
    def left_alone(self) -> str:
        """Returns why the pool must not be written to, or "" if it may be."""
        if self.unsupported:
            return self.unsupported
        if self.autoscaled:
            return "AKS's managed autoscaler is on: turn it off for this pool"
        if self.stopped:
            return "it is stopped"
        if self.scale_sets > 1:
            return f"AKS has {self.scale_sets} scale sets for it, and one count"
        if self.unfinished_upgrade and not self.busy:
            return f"any write would resume its upgrade from {self.unfinished_upgrade}: finish that"
        return ""


class AutomaticChange(StrEnum):
    """A setting under which Azure changes a scale set's VMs by itself."""

    UPGRADES = "automatic-upgrades"
    OS_UPGRADES = "automatic-os-upgrades"
    REPAIRS = "automatic-repairs"
    SPOT_RESTORE = "spot-restore"


class ScaleSet(
    Struct, frozen=True, kw_only=True, omit_defaults=True, rename={"automatic_changes": "meddling"}
):
    name: str
    id: str = ""
    location: str = ""
    etag: str = ""
    capacity: int
    size: str
    """In the letter case that its user typed. `Mix` for an instance mix."""
    mix: tuple[str, ...] = ()
    """The sizes among which Azure chooses for an instance mix."""
    tier: str = ""
    tags: Mapping[str, str] = {}
    zones: tuple[str, ...] = ()
    """As Azure numbers them: "1", "2", "3"."""
    spot: bool = False
    windows: bool = False
    flexible: bool = False
    overprovision: bool = False
    automatic_changes: tuple[AutomaticChange, ...] = ()
    size_limit: int = 1000
    os_disk_gb: int = 0
    os_disk_type: str = ""
    ephemeral_os_disk: bool = False
    addresses: Mapping[str, int] = {}
    """IPv4 addresses that each VM takes, by lower-cased subnet id."""
    subnet: str = ""
    """The id of the first of those, in its own letter case."""
    image: str = ""
    """Its lower-cased id, or else publisher:offer:sku:version."""
    computer_name_prefix: str = ""
    """Lower-cased."""
    profile: str = ""
    """A hash of the VM profile, which says what a new VM is made from."""
    profile_time: float = 0.0
    """When that was written. It alone shows a change to custom data, which Azure never returns."""
    extended_location: Mapping[str, str] | None = None
    agent_pool: AgentPool | None = None
    """Read only with `--aks-cluster`."""

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.mix or (self.size,)

    @property
    def aks_name(self) -> str:
        """Returns the agent pool that its tags name, or ""."""
        return (self._tag("aks-managed-poolname") or self._tag("poolname")).lower()

    @property
    def managed_by_aks(self) -> bool:
        """Returns whether AKS owns it. The older tag alone does not tell, as others use it too."""
        in_node_group = "/resourcegroups/mc_" in self.id.lower()
        return bool(self._tag("aks-managed-poolname") or (self.aks_name and in_node_group))

    @property
    def write_etag(self) -> str:
        """Returns the ETag of the resource that a resize is sent to."""
        return (self.agent_pool or self).etag

    @property
    def can_start_vms(self) -> bool:
        return self.agent_pool is None or self.agent_pool.deallocates

    def _tag(self, name: str) -> str:
        return next((v.strip() for k, v in self.tags.items() if k.strip().lower() == name), "")


class Instance(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    vm_id: str
    """The identity: Azure may give a later VM the same instance id."""
    instance_id: str
    provider_id: str = ""
    """Lower-cased. It may be empty during deletion."""
    computer_name: str = ""
    """Lower-cased."""
    created: float = 0.0
    """`timeCreated`, which a stored reading has in our time."""
    state: str = "Succeeded"
    power: str = "running"
    """Without its `PowerState/` prefix; "" if Azure gives none."""
    zone: str = ""
    protected: bool = False
    size: str = ""
    latest_model: bool = True
    """`latestModelApplied`. Azure does not give it for the VMs of a Flexible set."""
    image: str = ""
    """As in `ScaleSet`, and only where Azure gives no `latestModelApplied`."""
    profile_time: float = 0.0
    """That of the profile that it has, which Azure puts in a tag of a Flexible set's VM."""
    error: AzureError | None = None

    @property
    def deleting(self) -> bool:
        return self.state == "Deleting"

    @property
    def stopped(self) -> bool:
        return self.power in ("stopping", "stopped", "deallocating", "deallocated")


class Members(Struct, frozen=True):
    """A scale set and its instances, read one straight after the other."""

    scale_set: ScaleSet
    instances: tuple[Instance, ...]
    promised: int = 0
    """VMs known to be missing from `instances`, because our resize came after the list."""
    before_delete: bool = False
    """Read just before our delete. No resize may reuse it, even if the ETag is unchanged."""

    @property
    def staying(self) -> int:
        return sum(not instance.deleting for instance in self.instances)

    @property
    def size(self) -> int:
        """Returns the lowest capacity that could be written without Azure removing a VM."""
        return max(self.scale_set.capacity, self.staying)

    @property
    def unlisted(self) -> int:
        """Returns the fewest VMs that Azure can have promised and not listed yet."""
        return max(self.promised, self.scale_set.capacity - len(self.instances))

    @property
    def most_unlisted(self) -> int:
        """Returns the most there can be, as capacity may or may not count deleting VMs."""
        return self.size - self.staying

    @property
    def deallocated(self) -> int:
        return sum(vm.power == "deallocated" and not vm.deleting for vm in self.instances)

    @property
    def aks_count(self) -> int:
        """Returns the lowest count that could be sent to AKS without its removing a VM.

        Deallocated VMs are left out only where its own count shows that it leaves them out.
        """
        agent, running = self.scale_set.agent_pool, self.size - self.deallocated
        return running if agent and agent.deallocates and agent.count == running else self.size

    @property
    def aks_is_behind(self) -> bool:
        """Returns whether an update of the cluster would take running VMs away."""
        agent = self.scale_set.agent_pool
        working = sum(
            vm.state != "Failed" and not (vm.deleting or vm.stopped) for vm in self.instances
        )
        return agent is not None and agent.state == "Succeeded" and agent.count < working


class VmSize(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    family: str
    vcpus: int
    """What quota charges."""
    usable_vcpus: int
    memory_gib: float
    gpus: int = 0
    arm64: bool = False
    max_data_disks: int = 0
    restricted: bool = False
    """The subscription may not have it in this region."""
    restricted_zones: tuple[str, ...] = ()


class Usage(Struct, frozen=True):
    """How much of a quota or a subnet is in use."""

    used: int
    limit: int


def quota_name(name: str) -> str:
    """Returns the name in one spelling, as Azure's case and spaces are irregular."""
    return name.replace(" ", "").lower()


class Reading(Struct, Generic[T], frozen=True, kw_only=True):
    """The last value read. A later failure leaves it in place, with the error beside it."""

    value: T | None = None
    at: float = 0.0
    """When the read that gave `value` began."""
    error: AzureError | None = None
    tried: float = 0.0


class Inventory(Struct, frozen=True, kw_only=True):
    """Pool and size names are lower-cased keys."""

    sets: Reading[Mapping[str, ScaleSet]] = Reading()
    """An AKS pool of an unsupported type is among them, with only its name, tags and type."""
    members: Mapping[str, Reading[Members]] = {}
    sizes: Reading[Mapping[str, VmSize]] = Reading()
    quotas: Reading[Mapping[str, Usage]] = Reading()
    """By `quota_name`."""
    subnets: Mapping[str, Reading[Usage]] = {}
    prices: Reading[Mapping[str, float]] = Reading()
    """Per hour, by `price_key`."""
    autoscale_settings: Reading[Mapping[str, str]] = Reading()
    """The enabled Azure Monitor autoscale setting's name, by pool."""
    permissions: Mapping[str, Reading[tuple[Grant, ...]]] = {}
    """By lower-cased resource id. Like `worker`, read only for `scaler doctor`."""
    worker: Reading[SelfCheck] = Reading()


def price_key(size: str, *, spot: bool, windows: bool) -> str:
    return size.lower() + ("/spot" if spot else "") + ("/windows" if windows else "")
