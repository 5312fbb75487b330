"""Probes: buying one node to test a misfit or a template that leaves pods without any pool."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from scaler.decisions.cluster.vm_state import Machine
from scaler.decisions.rules.node_readiness import is_lasting_taint, unexpected_taints
from scaler.decisions.rules.unschedulable import UNSCHEDULABLE
from scaler.decisions.scale_up.demand import Available
from scaler.decisions.scale_up.misfits.records import Misfit, Scope, as_exclusions
from scaler.decisions.scale_up.misfits.rounds import Placed
from scaler.decisions.scale_up.reuse_or_buy import reuse_or_buy
from scaler.decisions.simulations import pools_by_node, simulate_usable_nodes
from scaler.decisions.situation import Situation
from scaler.model.codes import Mismatch
from scaler.model.limits import Limit, spend
from scaler.model.nodes import Template, TemplateSource
from scaler.model.pods import Pod
from scaler.model.report import VmState
from scaler.scheduling.fit.node_matrix import Exclusions
from scaler.scheduling.placement.sample_nodes import SampleNodes
from scaler.scheduling.purchase.types import Obstacle, Offer, Purchase, Unplaced

_MOST_TRIED = 3
"""How many pods are tried for each pool in one pass."""
_ABOUT_THE_NODE = (Mismatch.TAINTED, Mismatch.WRONG_LABELS, Mismatch.TOO_LARGE, Mismatch.NO_DEVICES)


class Probe(Struct, frozen=True, kw_only=True):
    pool: str
    pod: Pod
    nodes: int = 0
    """More than one only to reach the pod's zone."""
    start: Sequence[Machine] = ()
    held_back_by: Obstacle | None = None
    """A limit, which the pod now waits for like any other."""


def plan_probes(
    purchase: Purchase,
    misfits: Sequence[Misfit],
    placed: Placed,
    offers: Sequence[Offer],
    available: Available,
    situation: Situation,
) -> list[Probe]:
    """Returns at most one probe for each offer, and for each class of pods that has no pool."""
    # A real pod that has room on a node will show by itself whether the scheduler uses that pool.
    pool_of, with_room = situation.vms.pool_of, placed.on_usable_nodes
    under_test = {(pool_of.get(node), pod.shape.fingerprint) for pod, node in with_room if pod.uid}
    being_probed = _pools_being_probed(misfits, placed, situation)
    probes: list[Probe] = []
    limits = spend(available.limits, purchase.orders)
    for offer in sorted(offers, key=lambda offer: offer.price):
        name = offer.pool
        # A node on the way, or a probe's node that is still being tested, serves as the probe.
        if name in purchase.orders or situation.vms.pools[name].on_the_way or name in being_probed:
            continue
        taken = {probe.pod.shape.fingerprint for probe in probes if not probe.held_back_by}
        taken.update(shape for pool, shape in under_test if pool == name)
        unplaced = [u for u in purchase.unplaced if u.pods[0].shape.fingerprint not in taken]
        own = [each for each in misfits if each.pool == name and each.scope is not Scope.NODES]
        stopped = [
            each for each in available.reusable[name] if _is_worth_starting(each, name, situation)
        ]
        for pod, template, exclusions in islice(_due(unplaced, own, name, situation), _MOST_TRIED):
            hoped_for = replace(offer, template=template)
            if probe := _probe(pod, exclusions, hoped_for, limits, stopped, situation):
                probes.append(probe)
                limits = spend(limits, {name: probe.nodes})
                break
    return probes


def with_probes(purchase: Purchase, probes: Sequence[Probe]) -> Purchase:
    if not probes:
        return purchase
    ordered = [probe for probe in probes if not probe.held_back_by]
    probed = {probe.pod.key for probe in ordered}
    unplaced = []
    for each in purchase.unplaced:
        own = (probe for probe in probes if probe.pod is each.pods[0])
        limits = {probe.pool: probe.held_back_by for probe in own if probe.held_back_by}
        if pods := [pod for pod in each.pods if pod.key not in probed]:
            unplaced.append(Unplaced(pods, {**each.obstacles, **limits}))
    orders = {**purchase.orders, **{probe.pool: probe.nodes for probe in ordered if probe.nodes}}
    served = {**purchase.served, **{probe.pool: [probe.pod] for probe in ordered}}
    return replace(purchase, orders=orders, served=served, unplaced=unplaced)


def _pools_being_probed(
    misfits: Sequence[Misfit], placed: Placed, situation: Situation
) -> set[str]:
    """Returns the pools in which a new node has room for a pod that has a misfit there.

    If the scheduler does not use that room, the next class of pods is tested on the same node.
    """
    known = {(each.pool, each.shape) for each in misfits if each.scope is not Scope.NODES}
    nodes, pool_of = situation.snapshot.cluster.nodes, situation.vms.pool_of
    return {
        pool_of[node]
        for pod, node in (placed.on_usable_nodes if known else ())
        if (pool_of.get(node), pod.shape.fingerprint) in known
        # `judge_unused_room` decides about such a pod, so the pool does not wait for ever.
        and pod.scheduling_reason == UNSCHEDULABLE
        and nodes[node].ready_changed >= pod.created
    }


def _due(
    unplaced: Sequence[Unplaced], misfits: Sequence[Misfit], pool: str, situation: Situation
) -> Iterator[tuple[Pod, Template, Exclusions]]:
    """Yields the pods whose probe is due, each with a best-case template and the zones to skip."""
    now, next_node, by_shape = situation.now, situation.next_nodes[pool], defaultdict(list)
    if next_node.template is None or next_node.best_case is None:
        return
    for misfit in misfits:
        by_shape[misfit.shape].append(misfit)
    # What is unproven about a pool is tested for one class of pods at a time.
    unproven = next_node.if_unproven or next_node.unproven_labels
    doubted = unproven and all(now >= each.until for each in misfits)
    # A live node is better evidence than a remembered one.
    is_live = next_node.template.source is TemplateSource.LIVE
    patience = situation.settings.initial_node_group_backoff_duration if is_live else -math.inf
    if not (doubted or misfits):
        return
    could_fit = _CouldFit(pool, situation)
    for each in unplaced:
        pod, obstacle = each.pods[0], each.obstacles.get(pool)
        if own := by_shape.get(pod.shape.fingerprint):
            template = _without_avoided(next_node.best_case, next_node.unproven_labels, pod)
            tried = {misfit.zone for misfit in own}
            if not could_fit(pod, template):
                continue
            if all(now >= misfit.probe_at(each.pods, situation.settings) for misfit in own):
                yield pod, template, {}
            elif "" not in tried and not tried.issuperset(template.zones):
                yield pod, template, as_exclusions(replace(m, scope=Scope.ZONE) for m in own)
        elif doubted and now >= _waits_since(pod, pool, situation) + patience:
            if obstacle is None or obstacle.mismatch not in _ABOUT_THE_NODE:
                continue
            template = next_node.if_unproven or next_node.template
            template = _without_avoided(template, next_node.unproven_labels, pod)
            if template is not next_node.template and could_fit(pod, template):
                yield pod, template, {}


def _waits_since(pod: Pod, pool: str, situation: Situation) -> float:
    """Headroom has no age of its own, so it counts from the pool's newest node."""
    machines = () if pod.uid else situation.vms.pools[pool].machines
    return max([pod.created, *(each.node.created for each in machines if each.node)])


def _without_avoided(template: Template, unproven: Collection[str], pod: Pod) -> Template:
    """Returns the template without the unproven labels that the pod avoids."""
    rules = (rule for choice in pod.shape.node_affinity for selector in choice for rule in selector)
    optional = (rule for rule in rules if rule.key in unproven and rule.admits(None))
    avoided = {rule.key for rule in optional if not rule.admits(template.labels[rule.key])}
    if not avoided:
        return template
    return replace(template, labels={k: v for k, v in template.labels.items() if k not in avoided})


class _CouldFit:
    """A quick check of a pod against a template, before the full simulation of a probe."""

    def __init__(self, pool: str, situation: Situation) -> None:
        self._pool = pool
        self._occupancy = simulate_usable_nodes(situation).occupancy
        self._samples: list[tuple[Template, SampleNodes]] = []

    def __call__(self, pod: Pod, template: Template) -> bool:
        sample = next((each for known, each in self._samples if known == template), None)
        if sample is None:
            sample = SampleNodes(self._occupancy, [(self._pool, template)])
            self._samples.append((template, sample))
        return any(sample.pods_per_node(pod))


def _is_worth_starting(machine: Machine, pool: str, situation: Situation) -> bool:
    """Returns whether the VM is stopped, and its Node has not kept a taint that a new one lacks."""
    template, settings = situation.next_nodes[pool].template, situation.settings
    taints = (
        unexpected_taints(machine.node, template, settings) if machine.node and template else []
    )
    spoilt = any(is_lasting_taint(taint.key, settings) for taint in taints)
    return machine.state is VmState.STOPPED and not spoilt


def _probe(
    pod: Pod,
    exclusions: Exclusions,
    offer: Offer,
    limits: Sequence[Limit],
    stopped: Sequence[Machine],
    situation: Situation,
) -> Probe | None:
    simulation = simulate_usable_nodes(situation)
    simulation.close(situation.snapshot.cluster.nodes)
    left = simulation.place([pod], exclusions, pools_by_node(situation)).left
    new = reuse_or_buy(
        simulation, left, situation, reusable={offer.pool: stopped}, offers=[offer], limits=limits
    )
    if new.reused:
        return Probe(pool=offer.pool, pod=pod, start=new.reused[offer.pool])
    if nodes := new.purchase.orders.get(offer.pool):
        return Probe(pool=offer.pool, pod=pod, nodes=nodes)
    limited = (o for each in new.purchase.unplaced for o in each.obstacles.values() if o.limit)
    obstacle = next(limited, None)
    return Probe(pool=offer.pool, pod=pod, held_back_by=obstacle) if obstacle else None
