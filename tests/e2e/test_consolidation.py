"""A move through every real process, with the real scheduler and disruption controller."""

from scaler.sandbox.demo.stage import QUICK_SCALE_DOWN
from tests.support.cli import scaler
from tests.support.sandbox import manifests


def test_two_small_pods_on_a_16_vcpu_node_end_on_one_4_vcpu_node_of_another_pool(stage):
    sandbox = stage.sandbox
    stage.add_pool("large", size="Standard_D16s_v5", vms=1)
    stage.add_pool("small")
    sandbox.create(manifests.budget("web", min_available=1))
    stage.deploy("web", 2, cpu="500m", grace=1)
    stage.wait_for_pods(2)
    first_pods = {pod["metadata"]["uid"] for pod in sandbox.pods("web")}
    shown, fewest = set(), []

    def is_over():
        pods = [pod for pod in sandbox.pods("web") if "deletionTimestamp" not in pod["metadata"]]
        fewest.append(sum(pod["status"]["phase"] == "Running" for pod in pods))
        if first_pods - {pod["metadata"]["uid"] for pod in pods}:
            assert [vm.name in sandbox.kubelets.ready for vm in stage.cloud.vms("small")] == [True]
        shown.add("+0.690" in scaler(sandbox, "status"))
        return not stage.vms("large")

    stage.start(*QUICK_SCALE_DOWN, "--consolidate", "--consolidation-min-node-age=0s")
    stage.wait(is_over, "the large node to go")
    stage.wait_for_pods(2)

    [small] = stage.cloud.vms("small")
    assert [pod["spec"]["nodeName"] for pod in sandbox.pods("web")] == [small.name] * 2
    assert min(fewest) >= 1
    # The node agent is left out: the scheduler may see its pod before it sees the new node.
    refusals = [
        event["message"]
        for event in sandbox.events("FailedScheduling")
        if event["involvedObject"]["name"].startswith("web-")
        and event["involvedObject"]["uid"] not in first_pods
    ]
    assert refusals == [], "a successor had to wait"
    assert True in shown
    writes = [(call.kind, call.pool) for call in stage.cloud.writes()]
    assert writes == [("resize", "small"), ("delete", "large")]
