"""Our answer to "does this pod fit this node?" against the real kube-scheduler's.

And to "where do this node's pods go if it is drained?", and to "how many of these pods get
their devices?"

All cases share one cluster, and each pod can land only on its own case's nodes.
DIFFERENTIAL_CASES sets how many pods are tried, and half as many drains and sets of claims.
`pytest -s` shows the verdicts by rule.
"""

import json
import os
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import pytest

from scaler.decisions.rules.eviction import may_return
from scaler.kube.decode import RESOURCES, decode
from scaler.model.marks import CORDON_TAINT, DELETION_TAINT
from scaler.model.settings import Settings
from scaler.scheduling.cluster_state import ClusterState
from tests.support.cases import generate
from tests.support.cases.devices import generate_claims
from tests.support.cases.drains import generate_drain
from tests.support.clusters import CUTOFF, fits, node, resource_of
from tests.support.sandbox import devices, manifests

CASES = int(os.environ.get("DIFFERENTIAL_CASES", "336"))
MOST_CLAIM_CASES = 400
"""The scheduler goes through every slice and claim for each pod, so its time grows quickly."""


def create(api, manifest):
    """Bring an object into the state that its manifest describes, and return it as stored."""
    version, metadata = manifest["apiVersion"], manifest["metadata"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    collection = f"{root}{scope}/{resource_of(manifest)}"
    path = f"{collection}/{metadata['name']}"
    stored = api.request("POST", collection, body=manifest)
    if manifest["kind"] == "Namespace":
        api.request("POST", f"{path}/serviceaccounts", body={"metadata": {"name": "default"}})
    elif manifest["kind"] == "Node":
        # Admission has added the not-ready taint.
        taints = manifest["spec"].get("taints", [])
        stored = api.request("PATCH", path, body={"spec": {"taints": taints}})
    elif "status" in manifest:
        stored = api.request("PATCH", f"{path}/status", body={"status": manifest["status"]})
    if "deletionTimestamp" in metadata:
        stored = api.request("DELETE", path)
    return stored


def listed(api, resource, **query):
    return json.loads(api.request("GET", RESOURCES[resource], query=query))["items"]


def verdicts(api):
    """By namespace: whether the scheduler took each probe that it has judged, and its message."""
    # A pod whose volume is still to be bound waits for a controller that does not run here.
    binding = {
        claim["metadata"]["namespace"]
        for claim in listed(api, "persistentvolumeclaims")
        if claim["metadata"]
        .get("annotations", {})
        .get("volume.kubernetes.io/selected-node", "")
        .endswith("-n0")
    } | {
        volume["spec"]["claimRef"]["namespace"]
        for volume in listed(api, "persistentvolumes")
        if "pv.kubernetes.io/bound-by-controller" in volume["metadata"].get("annotations", {})
    }
    judged = {}
    for pod in listed(api, "pods", fieldSelector="metadata.name=probe"):
        namespace, conditions = pod["metadata"]["namespace"], pod["status"].get("conditions", [])
        if namespace in binding or "nodeName" in pod["spec"]:
            judged[namespace] = (True, "")
        elif conditions:
            judged[namespace] = (False, conditions[0].get("message"))
    return judged


def wait_for_the_scheduler_to_see_everything(control_plane):
    """Watches keep their order, so a pod that needs the newest objects runs only after the rest."""
    api = control_plane.api
    last = [
        node("last", zone="last"),
        *manifests.bound_volume("last", "last"),
        manifests.pod("company", spec={"nodeName": "last"}),
        manifests.pod("last", claims=["last"], affinity=manifests.near("company")),
    ]
    for manifest in last:
        create(api, manifest)
    control_plane.scheduler.wait_for(
        lambda: "nodeName" in listed(api, "pods", fieldSelector="metadata.name=last")[0]["spec"],
        within=120,
        what="the scheduler to catch up",
    )


def differs_on_1_29(case):
    """It ignores the host ports of sidecars, and has neither resizing nor pod-level requests."""
    pods = (case.probe, *case.residents)
    containers = (each for pod in pods for each in pod["spec"].get("initContainers", ()))
    return any("ports" in each and "restartPolicy" in each for each in containers) or any(
        "containerStatuses" in pod.get("status", {}) or "resources" in pod["spec"] for pod in pods
    )


def build_cluster(api, cases):
    """Create the cases' objects, and return the cluster as our watches would show it."""
    state = ClusterState()

    def build(case):
        return [(resource_of(each), create(api, each)) for each in case.objects]

    with ThreadPoolExecutor(3) as threads:
        for stored in threads.map(build, cases):
            for resource, raw in stored:
                if resource in RESOURCES:
                    state.put(decode(resource, raw))
    return state


def test_we_agree_with_the_real_scheduler_on_every_generated_pod_and_cluster(control_plane):
    api = control_plane.api
    control_plane.controller_manager.kill()
    cases = [generate(number) for number in range(CASES)]
    if json.loads(api.request("GET", "/version"))["minor"] == "29":
        cases = [case for case in cases if not differs_on_1_29(case)]
    for case in cases:
        case.pin()
    state = build_cluster(api, cases)
    wait_for_the_scheduler_to_see_everything(control_plane)
    probes = [decode("pods", create(api, case.probe)) for case in cases]
    simulation = state.simulation(CUTOFF)
    ours = {pod.namespace: fits(simulation, pod, f"{pod.namespace}-n0") for pod in probes}
    control_plane.scheduler.wait_for(
        lambda: len(verdicts(api)) == len(cases), within=300, what="a verdict on every pod"
    )
    theirs = verdicts(api)

    tally = Counter((case.rule, theirs[case.name][0]) for case in cases)
    rules = sorted({case.rule for case in cases})
    for rule in rules:
        print(f"{rule:30} {tally[rule, True]:4} fit {tally[rule, False]:4} do not")
    disagreements = {
        f"{case.name} ({case.rule})": theirs[case.name]
        for case in cases
        if ours[case.name] != theirs[case.name][0]
    }
    assert disagreements == {}
    assert all(tally[rule, verdict] >= CASES // 200 for rule in rules for verdict in (True, False))


def name_of(item):
    return item["metadata"]["name"]


def predict(state, case):
    node = state.nodes[name_of(case.target)]
    pods = list(state.pods_on(node.name))
    if any(may_return(pod, node, Settings()) for pod in pods):
        return "return"
    simulation = state.simulation(CUTOFF)
    simulation.drop(map(name_of, case.drained))
    return "wait" if simulation.move_off(node.name, pods) is None else "move"


def drain(api, case):
    """As the drain task does, with the taint that the node controller gives a cordoned node."""
    taints = [
        {"key": DELETION_TAINT, "value": "1800000000", "effect": "NoSchedule"},
        {"key": CORDON_TAINT, "effect": "NoSchedule"},
    ]
    for each in (case.target, *case.drained):
        spec = {"unschedulable": True, "taints": [*each["spec"].get("taints", ()), *taints]}
        api.request("PATCH", f"/api/v1/nodes/{name_of(each)}", body={"spec": spec})
    for pod in case.evicted:
        path = f"/api/v1/namespaces/{case.name}/pods/{name_of(pod)}"
        api.request("DELETE", path, body={"gracePeriodSeconds": 30 * case.lingers})


def outcomes(api):
    """By namespace: what became of the successors. None while one has yet to be judged."""
    found = defaultdict(set)
    for pod in listed(api, "pods"):
        if name_of(pod).startswith("successor"):
            if node := pod["spec"].get("nodeName"):
                outcome = "return" if node.endswith("-n0") else "move"
            elif pod["status"].get("conditions"):
                outcome = "wait"
            else:
                return None
            found[pod["metadata"]["namespace"]].add(outcome)
    return {name: max(each, key=("move", "wait", "return").index) for name, each in found.items()}


def test_we_foresee_what_the_real_scheduler_does_with_a_drained_nodes_pods(control_plane):
    api = control_plane.api
    control_plane.controller_manager.kill()
    cases = [generate_drain(number) for number in range(CASES // 2)]
    state = build_cluster(api, cases)
    ours = {case.name: predict(state, case) for case in cases}

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda case: drain(api, case), cases))
        wait_for_the_scheduler_to_see_everything(control_plane)
        successors = [pod for case in cases for pod in case.successors()]
        list(threads.map(lambda pod: create(api, pod), successors))
    control_plane.scheduler.wait_for(lambda: outcomes(api), within=300, what="every successor")
    theirs = outcomes(api)

    tally = Counter((case.rule, theirs[case.name]) for case in cases)
    rules = sorted({case.rule for case in cases})
    for rule in rules:
        print(
            f"{rule:30}", *(f"{tally[rule, each]:4} {each}" for each in ("move", "wait", "return"))
        )
    disagreements = {
        f"{case.name} ({case.rule})": (ours[case.name], theirs[case.name])
        for case in cases
        if ours[case.name] != theirs[case.name]
    }
    assert disagreements == {}
    assert all(sum(each[0] == rule for each in tally) > 1 for rule in rules)


def wait_for_the_scheduler_to_see_every_device(control_plane):
    last = [
        node("last"),
        devices.device_class(),
        devices.resource_slice("last", [devices.device("last")]),
        devices.claim("last"),
        manifests.pod("last", spec=devices.claiming(shared=["last"])),
    ]
    for manifest in last:
        create(control_plane.api, manifest)
    control_plane.scheduler.wait_for(
        lambda: bound_pods(control_plane.api), within=120, what="the scheduler to catch up"
    )


def bound_pods(api):
    """Their number, by namespace. None while one has yet to be judged."""
    pods = listed(api, "pods")
    if all(pod["status"].get("conditions") for pod in pods):
        return Counter(pod["metadata"]["namespace"] for pod in pods if "nodeName" in pod["spec"])
    return None


def schedule_in_rounds(control_plane, cases):
    """Create every case's first pod, wait for the scheduler's verdicts, then the second, and so on.

    Returns the pods, by namespace. They cannot be created together: while the scheduler is writing
    one pod's allocation, it refuses a pod that shares the claim, and a bug in kube-scheduler 1.34.3
    can give the same device to another claim.
    """
    api, created = control_plane.api, defaultdict(list)
    for probes in zip_longest(*(case.probes for case in cases)):
        for probe in filter(None, probes):
            pod = decode("pods", create(api, probe))
            created[pod.namespace].append(pod)
        control_plane.scheduler.wait_for(lambda: bound_pods(api), within=600, what="every verdict")
    return created


def test_we_agree_with_the_real_scheduler_on_how_many_pods_get_their_devices(control_plane):
    api = control_plane.api
    if json.loads(api.request("GET", "/version"))["minor"] == "29":
        pytest.skip("resource.k8s.io/v1 came with Kubernetes 1.34")
    control_plane.controller_manager.kill()
    cases = [generate_claims(number) for number in range(min(CASES // 2, MOST_CLAIM_CASES))]
    with ThreadPoolExecutor(3) as threads:
        states = list(threads.map(lambda case: build_cluster(api, [case]), cases))
    wait_for_the_scheduler_to_see_every_device(control_plane)
    probes = schedule_in_rounds(control_plane, cases)
    ours, theirs = {}, bound_pods(api)
    for case, state in zip(cases, states, strict=True):
        for probe in probes[case.name]:
            state.put(probe)
        ours[case.name] = len(state.simulation(CUTOFF).place(probes[case.name]).nodes)

    tally = Counter((case.rule, theirs[case.name] == len(case.probes)) for case in cases)
    rules = sorted({case.rule for case in cases})
    for rule in rules:
        print(f"{rule:30} {tally[rule, True]:4} all fit {tally[rule, False]:4} do not")
    disagreements = {
        f"{case.name} ({case.rule})": (ours[case.name], theirs[case.name])
        for case in cases
        if ours[case.name] != theirs[case.name]
    }
    assert disagreements == {}
    assert all(tally[rule, verdict] for rule in rules for verdict in (True, False))
