"""The check that fails any test in which a pool gets VMs again for pods that did not use them."""

from types import SimpleNamespace

import pytest

from scaler.sandbox.azure.judges.purchases import PurchaseJudge


@pytest.mark.parametrize(
    ("tainted", "after", "vms", "allowed"),
    [
        pytest.param(False, 60, 1, False, id="a probe that is too early"),
        pytest.param(False, 300, 1, True, id="a probe"),
        pytest.param(False, 300, 2, False, id="a second round"),
        pytest.param(True, 900, 2, True, id="the node may still lose its start-up taint"),
        pytest.param(True, 960, 2, False, id="the node has run out of time to start"),
    ],
)
def test_after_a_node_that_no_pod_used_only_a_probe_is_allowed(tainted, after, vms, allowed):
    now, violations = 0.0, []
    judge = PurchaseJudge(lambda: now, violations)
    for pod in "abc":
        judge.saw_pod(pod, "")
    judge.resized("main", zones=1, working=0, vms=1)
    vm = SimpleNamespace(vm_id="1", name="main1", pool="main", created=now, ready=True, awaited=())
    judge.saw_machines([vm], tainted=[vm.vm_id] * tainted)

    now += after
    judge.resized("main", zones=1, working=1, vms=vms)

    assert (not violations) == allowed
