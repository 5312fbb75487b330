"""Misfits that only the scheduler can show: a node has room for a pod, and it does not get it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from scaler.decisions.cluster.snapshot import Snapshot
from scaler.decisions.rules.unschedulable import UNSCHEDULABLE
from scaler.decisions.scale_up.misfits.records import Evidence, Scope, latest_ready
from scaler.decisions.simulations import UNMANAGED
from scaler.decisions.situation import Situation
from scaler.model.clock import MINUTE
from scaler.model.nodes import Node
from scaler.model.pods import Pod
from scaler.model.report import GOING

PATIENCE = MINUTE
BACKLOG_DELAY = 15.0
"""A scheduler without a backlog tries a pod again sooner than this."""
SUBMITTED_TOGETHER = MINUTE
"""Pods of a namespace that were created this close together may be scheduled only together."""
LEAVING_TIME = 10 * MINUTE
"""The scheduler counts a leaving node and its terminating pods, which we treat as gone already."""


def judge_unused_room(
    has_room_since: Mapping[str, float],
    with_room: Sequence[tuple[Pod, str]],
    awaiting_nodes: Iterable[Pod],
    unplaced: Iterable[Pod],
    situation: Situation,
) -> tuple[dict[str, float], list[Evidence]]:
    """Returns since when each pod has had room without being bound, and the misfits that shows."""
    snapshot, now = situation.snapshot, situation.now
    refused = [(p, n) for p, n in with_room if not p.node and p.scheduling_reason == UNSCHEDULABLE]
    if snapshot.freshness.stale or not refused:
        return {}, []
    if _scheduler_has_backlog(has_room_since, snapshot):
        has_room_since = dict.fromkeys(has_room_since, now - BACKLOG_DELAY)
    first_awaiting: dict[str, float] = {}
    for pod in awaiting_nodes:
        earliest = first_awaiting.get(pod.namespace, pod.created)
        first_awaiting[pod.namespace] = min(pod.created, earliest)
    nodes_leave = any(machine.node for _, machine in situation.vms.having(*GOING))
    without_a_pool = {pod.shape for pod in unplaced}
    newest = cache(lambda: _newest_nodes(refused, situation))

    since: dict[str, float] = {}
    found: dict[tuple[str, str, str], Evidence] = {}
    for pod, name in refused:
        # A gang is bound only once there is room for all of it.
        first = first_awaiting.get(pod.namespace)
        if first is not None and first <= pod.created + SUBMITTED_TOGETHER:
            continue
        claims = pod.claims or pod.device_claims
        depends_on_others = pod.shape.spread or pod.shape.anti_affinity or claims
        if nodes_leave and depends_on_others and now < pod.created + LEAVING_TIME:
            continue
        is_new = snapshot.cluster.nodes[name].ready_changed >= pod.created
        began = has_room_since.get(pod.key, now)
        if pod.shape in without_a_pool and not is_new:
            continue
        if now < began + PATIENCE:
            since[pod.key] = began
            continue
        key = pod.shape.fingerprint, *_pool_and_zone(name, situation)
        # The scheduler could also have given it the room that is planned for the rest of its class.
        if not is_new and (other := newest()[key]).ready_changed >= pod.created:
            name, is_new = other.name, True
        earlier = found.get(key)
        if earlier is None or (is_new and earlier.scope is Scope.NODES):
            found[key] = _finding(pod, name, situation, is_new=is_new)
    return since, list(found.values())


def _newest_nodes(
    with_room: Iterable[tuple[Pod, str]], situation: Situation
) -> dict[tuple[str, str, str], Node]:
    """Returns the node with room that became Ready last, by shape, pool and zone."""
    nodes = situation.snapshot.cluster.nodes
    return {
        (pod.shape.fingerprint, *_pool_and_zone(name, situation)): nodes[name]
        for pod, name in sorted(with_room, key=lambda each: nodes[each[1]].ready_changed)
    }


def _pool_and_zone(node: str, situation: Situation) -> tuple[str, str]:
    """Returns the node's pool, and its zone if that pool has several."""
    pool = situation.vms.pool_of.get(node, UNMANAGED)
    template = situation.next_nodes[pool].template if pool != UNMANAGED else None
    zoned = template is not None and len(template.zones) > 1
    return pool, situation.snapshot.cluster.nodes[node].zone if zoned else ""


def _finding(pod: Pod, node: str, situation: Situation, *, is_new: bool) -> Evidence:
    name, zone = _pool_and_zone(node, situation)
    pool, cluster = situation.vms.pools.get(name), situation.snapshot.cluster
    scope, ready = Scope.NODES, [each.ready_changed for each in situation.vms.others]
    if pool:
        ready = [latest_ready(pool)]
        if is_new:
            others = (m.name for m in pool.machines if zone and m.node and m.node.zone != zone)
            shapes = (each.shape for other in others for each in cluster.pods_on(other))
            scope = Scope.ZONE if any(shape is pod.shape for shape in shapes) else Scope.POOL
    return Evidence(
        pod=pod,
        pool=name,
        zone=zone,
        scope=scope,
        why=f"node {node} has room for such a pod, but {pod.scheduler} does not use it",
        refused_until=max(1.0, cluster.nodes[node].ready_changed, *ready),
    )


def _scheduler_has_backlog(has_room_since: Mapping[str, float], snapshot: Snapshot) -> bool:
    """Returns whether a pod that long had room was just bound, so that waiting proves nothing."""
    pods = snapshot.cluster.pods
    return any(
        snapshot.now >= since + BACKLOG_DELAY and key in pods and pods[key].node
        for key, since in has_room_since.items()
    )
