"""The check that fails any test in which a pool gets VMs again for pods that did not use them."""

from types import SimpleNamespace

import pytest

from scaler.sandbox.azure.judges.purchases import PurchaseJudge


class PoolWithAnUnusedNode:
    def __init__(self, *, tainted=False):
        self._now, self._violations = 0.0, []
        self.judge = PurchaseJudge(lambda: self._now, self._violations)
        for pod in "abc":
            self.judge.saw_pod(pod, "")
        assert self.may_buy(1, at=0)
        vm = SimpleNamespace(vm_id="1", name="a1", pool="a", created=0, ready=True, awaited=())
        self.judge.saw_machines([vm], tainted=[vm.vm_id] * tainted)

    def may_buy(self, vms, *, at, booting=()):
        self._now = at
        self.judge.resized("a", zones=1, working=1, vms=vms, booting=booting)
        return not self._violations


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
    pool = PoolWithAnUnusedNode(tainted=tainted)

    assert pool.may_buy(vms, at=after) == allowed


@pytest.mark.parametrize(
    ("booting", "after", "allowed"),
    [
        pytest.param(True, 60, False, id="its VM is still booting"),
        pytest.param(False, 60, True, id="its VM has failed"),
        pytest.param(True, 900, True, id="its VM never joined"),
    ],
)
def test_a_probe_may_be_made_again_only_if_its_vm_is_lost(booting, after, allowed):
    pool = PoolWithAnUnusedNode()
    pool.judge.first_interval = 1000
    assert pool.may_buy(1, at=1000)

    assert pool.may_buy(1, at=1000 + after, booting=[1000] * booting) == allowed
