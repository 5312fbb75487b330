"""Nodes that do not exist yet: which zone each will be in, and what it starts with."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from scaler.model.nodes import HOSTNAME_LABEL, ZONE_LABEL, ZONE_LABELS, Resources, Template
from scaler.model.pods import Pod
from scaler.scheduling.index.occupancy import Occupancy


class Upcoming(Struct, frozen=True, gc=False):
    name: str
    pool: str
    template: Template
    zone: str = ""
    ready_changed: float = math.inf
    """When it became Ready, if it is a leaving node that would be brought back."""


class NodeDefaults(Struct, frozen=True):
    """What a template's nodes in one zone have in common."""

    labels: Mapping[str, str]
    daemons: Sequence[Pod]


def node_defaults(occupancy: Occupancy, template: Template, zone: str) -> NodeDefaults:
    labels = dict(template.labels)
    if zone:
        labels |= dict.fromkeys(ZONE_LABELS, zone)
    named = labels | {HOSTNAME_LABEL: ""}
    daemons = [
        _as_admitted(daemon_set.pod, template.daemon_requests.get(key))
        for daemon_set in occupancy.daemon_sets
        if (key := f"{daemon_set.namespace}/{daemon_set.name}") not in template.absent_daemons
        and daemon_set.pod.shape.suits(named, template.taints)
    ]
    return NodeDefaults(labels, daemons)


def _as_admitted(pod: Pod, raised: Resources | None) -> Pod:
    if not raised:
        return pod
    return replace(pod, shape=replace(pod.shape, requests={**pod.shape.requests, **raised}))


def zone_of(node: Upcoming) -> str:
    return node.zone or node.template.labels.get(ZONE_LABEL, "")


def next_zones(template: Template, sizes: Mapping[str, int]) -> Iterator[str]:
    """Yields the zones of a pool's next nodes, given its nodes by zone. The emptiest goes first."""
    counts = {zone: sizes.get(zone, 0) for zone in sorted(template.zones)} or {"": 0}
    while True:
        zone = min(counts, key=counts.__getitem__)
        counts[zone] += 1
        yield zone
