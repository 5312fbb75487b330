"""The chart's hooks, run by real Helm and the real Job controller, with their own accounts."""

import json

from scaler.host.processes import wait_until
from scaler.kube.live_pod import deletion_cost_patch
from scaler.kube.nodes import LiveNode
from scaler.model.marks import REMOVAL_ANNOTATION, Phase
from scaler.model.steering import DELETION_COST, TAINT_EFFECTS
from tests.e2e.deploy.test_pod_policy import PODS, live, release_of
from tests.support import deployed
from tests.support.chart import CHART, RELEASE, RELEASED_COMMITS, released_deploy_folder
from tests.support.hooks import Hooks

POOL = "--nodes=0:9:main"
INSTALL = ("upgrade", "--install", RELEASE, CHART)
KINDS = {
    "/api/v1": ("serviceaccounts", "secrets", "configmaps", "services"),
    "/apis/apps/v1": ("deployments",),
    "/apis/batch/v1": ("jobs",),
    "/apis/rbac.authorization.k8s.io/v1": ("roles", "clusterroles", "clusterrolebindings"),
    "/apis/admissionregistration.k8s.io/v1": (
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ),
}


def objects_of_the_release(sandbox):
    return {
        f"{kind}/{name.removeprefix(f'{RELEASE}-')}": each
        for group, kinds in KINDS.items()
        for kind in kinds
        for each in deployed.get(sandbox, f"{group}/{kind}")["items"]
        if (name := each["metadata"]["name"]).startswith(f"{RELEASE}-")
    }


def planner_of(sandbox):
    return objects_of_the_release(sandbox)["deployments/planner"]["spec"]["template"]["spec"]


def test_the_first_release_is_upgraded_with_its_values_and_rolled_back(sandbox, release, tmp_path):
    hooks, old = Hooks(release), released_deploy_folder(RELEASED_COMMITS[0], tmp_path) / "chart"
    values = {"flags": [POOL], "prices": {"Standard_D4s_v5": 0.25}}
    assert release.helm("install", RELEASE, old, values=values).returncode == 0
    before, passwords = planner_of(sandbox), release.secret(f"{RELEASE}-passwords")
    upgrade = ("upgrade", RELEASE, CHART, "--reuse-values")

    refused = hooks.helm(*upgrade, "--set=prices.Standard_D4s_v5=cheap", hook="validate")
    assert refused.returncode and "regular is 'cheap'" in refused.stdout + refused.stderr
    assert planner_of(sandbox) == before

    done = hooks.helm(*upgrade, "--set=podLabels.team=platform", hook="validate")
    assert done.returncode == 0 and "PodSecurity" not in done.stderr, done.stderr
    assert planner_of(sandbox) != before
    assert not [name for name in objects_of_the_release(sandbox) if "validate" in name]

    # As docs/install.md says to.
    planner = f"/apis/apps/v1/namespaces/{RELEASE}/deployments/{RELEASE}-planner"
    sandbox.api.request("DELETE", planner)
    assert release.helm("rollback", RELEASE, "1").returncode == 0
    assert (planner_of(sandbox), release.secret(f"{RELEASE}-passwords")) == (before, passwords)


def test_a_cleanup_that_fails_says_why_and_the_release_and_its_role_go_all_the_same(
    sandbox, release
):
    release.install(flags=[POOL, "--namespace=default"])
    [node] = sandbox.nodes()
    damaged = {"metadata": {"annotations": {REMOVAL_ANNOTATION: "{"}}}
    sandbox.api.request("PATCH", f"/api/v1/nodes/{node['metadata']['name']}", body=damaged)

    done = Hooks(release).helm("uninstall", RELEASE, hook="cleanup")

    assert done.returncode and "scaler cleanup --include-marked" in done.stderr
    assert "not found" in release.helm("status", RELEASE).stderr
    assert set(objects_of_the_release(sandbox)) == {"jobs/cleanup"}


def phases(sandbox):
    nodes = (LiveNode(sandbox.api, json.dumps(each).encode()).node for each in sandbox.nodes())
    return {node.removal.phase for node in nodes if node.removal}


def test_a_bad_flag_installs_nothing_and_an_uninstall_in_mid_scale_down_leaves_nothing(
    sandbox, release
):
    hooks, cloud = Hooks(release), sandbox.cloud
    refused = hooks.helm(*INSTALL, values={"flags": [POOL, "--stear"]}, hook="validate")
    print(refused.stdout, refused.stderr)
    assert refused.returncode and "did you mean --steer?" in refused.stdout + refused.stderr
    assert set(objects_of_the_release(sandbox)) == {"jobs/validate"}

    short_lease = ("--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s")
    values = {"flags": [POOL, "--steer", *deployed.QUICK, *short_lease]}
    done = hooks.helm(*INSTALL, "-f", CHART / "values-small.yaml", values=values, hook="validate")
    assert done.returncode == 0, done.stderr
    release.start_ready("redis", "growth", "general")
    sandbox.deploy("web", 1)
    deployed.wait_for_running(sandbox, "web", 1)
    [system] = sandbox.nodes()
    web = live(sandbox, sandbox.api)

    # One node's drain is held up, and Azure is slow to delete another.
    deployed.add_pool(cloud, "main", vms=2)
    cloud.hang_deletes("main")
    wait_until(lambda: len(sandbox.kubelets.ready) == 3, within=60, what="the nodes")
    held = cloud.vms("main")[0].name
    delay = {"delay-deletion.cluster-autoscaler.kubernetes.io/test": "true"}
    sandbox.api.request("PATCH", f"/api/v1/nodes/{held}", body={"metadata": {"annotations": delay}})
    [planner] = release.start_ready("planner")
    wait_until(
        lambda: phases(sandbox) == {Phase.DRAINING, Phase.MARKED} and cloud.writes(),
        within=120,
        what="a drain and a delete",
    )

    def set_the_other_marks():
        """By hand, once the planner has lost its role and cannot remove them itself."""
        for key in TAINT_EFFECTS:
            LiveNode.get(sandbox.api, held).set_steering_taint(key, "1")
        live(sandbox, sandbox.api).patch(deletion_cost_patch(-1))
        live(sandbox, sandbox.api).patch(release_of(sandbox))
        # Of two pods that have been Ready about equally long, a ReplicaSet deletes either.
        wait_until(lambda: len(sandbox.pods("web")) == 2, within=60, what="a successor")
        [successor] = {pod["metadata"]["name"] for pod in sandbox.pods("web")} - {web.pod.name}
        goes_first = {"metadata": {"annotations": {DELETION_COST: "-9"}}}
        sandbox.api.request("PATCH", f"{PODS}/{successor}", body=goes_first)

    def let_azure_finish():
        wait_until(lambda: phases(sandbox) == {Phase.MARKED}, within=120, what="the undone drain")
        cloud.heal()

    # The planner and the workers go on running, as on a node that cannot be reached.
    done = hooks.helm(
        "uninstall", RELEASE, hook="cleanup", first=set_the_other_marks, meanwhile=let_azure_finish
    )

    print(said := done.stdout + done.stderr)
    assert done.returncode == 0 and planner.alive
    for words in ("reservation-taint", "deletion-cost", "back in ReplicaSet", "while we waited"):
        assert words in said
    nodes = {node["metadata"]["name"]: node for node in sandbox.nodes()}
    assert set(nodes) == {held, system["metadata"]["name"]}
    for marked in (*nodes.values(), *sandbox.pods("web")):
        own = marked["metadata"].get("annotations", {}) | marked["metadata"]["labels"]
        assert not [key for key in own if "vmss-scaler/" in key or "load-balancers" in key]
        assert not {"taints", "unschedulable"} & set(marked["spec"])
    assert web.pod.uid in {pod["metadata"]["uid"] for pod in sandbox.pods("web")}
    assert not objects_of_the_release(sandbox)
