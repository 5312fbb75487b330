"""Keeps the Nodes in step with the simulated cloud's VMs."""

import re

from scaler.sandbox import node_startup, reports
from scaler.sandbox.azure import Startup
from tests.stories.cluster.store import changed


class Nodes:
    def __init__(self, store, timers, cloud, devices):
        self.startup_taints = {}
        self.upper_case = False
        self._store = store
        self._timers = timers
        self._cloud = cloud
        self._devices = devices
        self._cloud_version = None
        self._joined = {}
        self._awaited = {}
        self._tainted = {}
        store.listen("nodes", self._on_node)

    def is_behind(self):
        return self._cloud.version() != self._cloud_version

    def sync(self):
        if not self.is_behind():
            return
        self._cloud_version = self._cloud.version()
        machines = {machine.vm_id: machine for machine in self._cloud.machines()}
        for vm_id in [vm_id for vm_id in self._joined if vm_id not in machines]:
            name, _ = self._joined.pop(vm_id)
            self._store.remove("nodes", {"metadata": {"name": name}})
        for vm_id, machine in machines.items():
            if vm_id not in self._joined and machine.registered:
                self._register(machine)
            if vm_id in self._joined and self._joined[vm_id][1] != machine.ready:
                self._set_ready(machine)
            if vm_id in self._joined and self._awaited[vm_id] != machine.awaited:
                self._take_steps(machine)
        self._cloud.purchase_judge.saw_machines(machines.values(), self._tainted)

    def respell(self, node):
        """The Node with its resource group in the letter case that is asked for."""
        case = str.upper if self.upper_case else str.lower
        provider_id = re.sub(
            r"(?<=/resourceGroups/)[^/]+", lambda m: case(m[0]), node["spec"].get("providerID", "")
        )
        return changed(node, "spec", providerID=provider_id or None)

    def _register(self, machine):
        node = node_startup.new_node(machine, self._store.stamp())
        if startup := self.startup_taints.get(machine.pool):
            self._tainted[machine.vm_id] = startup
            others = [taint for taint in node["spec"]["taints"] if taint["key"] != startup[0]]
            node["spec"]["taints"] = [*others, {"key": startup[0], "effect": "NoSchedule"}]
        self._joined[machine.vm_id] = machine.name, False
        self._store.put("nodes", self.respell(node) if self.upper_case else node)
        self._awaited[machine.vm_id] = machine.awaited
        if Startup.CSI_DRIVER not in machine.awaited:
            self._store.put("csinodes", node_startup.csi_node(machine))
        if Startup.DEVICES not in machine.awaited:
            self._devices.publish(machine)

    def _take_steps(self, machine):
        steps = self._awaited[machine.vm_id] - machine.awaited
        self._awaited[machine.vm_id] = machine.awaited
        if node := self._store.get("nodes", machine.name):
            node = node_startup.after_steps(node, machine, steps)
            self._store.put("nodes", self.respell(node) if self.upper_case else node)
            if Startup.CSI_DRIVER in steps:
                self._store.put("csinodes", node_startup.csi_node(machine))
            if Startup.DEVICES in steps:
                self._devices.publish(machine)

    def _set_ready(self, machine):
        self._joined[machine.vm_id] = machine.name, machine.ready
        if node := self._store.get("nodes", machine.name):
            now = self._store.stamp()
            self._store.put("nodes", reports.with_readiness(node, ready=machine.ready, now=now))
            if machine.ready and (startup := self._tainted.get(machine.vm_id)):
                self._timers.after(startup[1], self._lift, machine, startup[0])

    def _lift(self, machine, key):
        self._tainted.pop(machine.vm_id, None)
        self._cloud.purchase_judge.saw_machines(self._cloud.machines(), self._tainted)
        if machine.vm_id in self._joined and (node := self._store.get("nodes", machine.name)):
            taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != key]
            self._store.put("nodes", changed(node, "spec", taints=taints))

    def _on_node(self, old, new):
        if not new:
            self._store.remove("csinodes", old)
