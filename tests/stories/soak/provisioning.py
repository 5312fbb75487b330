"""ProvisioningRequests in one history of six, and the promises about them."""

import math
import random

from scaler.model.formats.quantities import parse_quantity
from scaler.model.moves.marks import CLOSED_TAINT
from scaler.model.steering import RESERVATION_TAINT
from scaler.sandbox.reports import is_ready
from tests.stories.cluster.store import changed
from tests.stories.soak.promises import LOOK_BACK, PODS_PER_NODE
from tests.stories.soak.workloads import SPOT
from tests.support.sandbox.provisioning import ATOMIC, CHECK, FLAG, consuming, request, template

_MILLICORES = 1500
_HARMLESS = (SPOT, RESERVATION_TAINT, CLOSED_TAINT)


def has_requests(seed):
    return random.Random(f"{seed} has ProvisioningRequests").random() < 1 / 6


class ProvisioningRequests:
    def __init__(self, history, seed):
        self.violations = []
        self.flags = (FLAG, "--provisioning-request-initial-backoff-time=10s")
        self.flags = self.flags if has_requests(seed) else ()
        self._history, self._world = history, history.world
        self._rng = random.Random(f"{seed} ProvisioningRequests")
        self._asked = {}
        """By name: its count, its class and the options of its pods."""
        self._current = {}
        self._jobs = set()
        self._over_at = {}
        self._world.cluster.listen("provisioningrequests", self._on_change)

    def move(self):
        if self.flags and self._rng.random() < 0.3:
            moves = (self._ask, self._ask, self._start_a_job, self._withdraw, self._ask_badly)
            self._rng.choice(moves)()

    def nodes(self, pool=None):
        """How many nodes the recent requests justify, or the atomic ones that select the pool."""
        since = self._world.now - LOOK_BACK
        recent = (name for name in self._asked if self._over_at.get(name, math.inf) > since)
        pods = sum(
            count
            for count, kind, options in map(self._asked.get, recent)
            if pool is None or (kind, options["selector"].get("pool")) == (ATOMIC, pool)
        )
        return pods if self._history.daemon_set_was_enlarged else math.ceil(pods / PODS_PER_NODE)

    def finish(self):
        """Most requests are withdrawn. The others must end by themselves."""
        for name in self._asked:
            if name in self._jobs or self._rng.random() < 0.7:
                self._end(name)

    def _ask(self):
        rng, name = self._rng, f"ask{len(self._asked)}"
        count, kind = rng.choice((1, 2, 4, 7, 60)), rng.choice((ATOMIC, ATOMIC, CHECK))
        options = {
            "cpu": f"{_MILLICORES}m",
            "grace": 1,
            "tolerations": [{"key": SPOT, "operator": "Exists"}],
            "selector": rng.choice(({}, {"pool": "blue"}, {"pool": "spot"})),
        }
        # No pool may have nodes for 60 pods, so that request justifies none.
        self._asked[name] = count % 60, kind, options
        parameters = {"ValidUntilSeconds": rng.choice(("20", "300"))}
        self._world.cluster.apply(request(name, {name: count}, kind, **parameters))
        self._world.cluster.apply(template(name, **options))

    def _ask_badly(self):
        # Applying a request again would wipe its status.
        if (name := f"bad{self._rng.randrange(1000)}") not in self._current:
            self._world.cluster.apply(request(name, {"none": -1}))

    def _start_a_job(self):
        for name, (count, kind, options) in self._asked.items():
            true = _true(self._current.get(name))
            if "Provisioned" in true and name not in (*self._jobs, *self._over_at):
                self._jobs.add(name)
                self._world.cluster.deploy(
                    name, count, annotations=consuming(name, kind), **options
                )
                return

    def _withdraw(self):
        if open_ones := [name for name in self._asked if name not in self._over_at]:
            self._end(self._rng.choice(open_ones))

    def _end(self, name):
        cluster = self._world.cluster
        if name in self._jobs:
            cluster.scale(name, 0)
        if found := self._current.get(name):
            # A finalizer keeps it, which also works while the API server is frozen.
            cluster.apply(changed(found, "metadata", deletionTimestamp="2027-01-01T00:00:00Z"))
        self._over_at.setdefault(name, self._world.now)

    def _on_change(self, old, new):
        name = (new or old)["metadata"]["name"]
        self._current[name] = new
        before, after = _true(old), _true(new)
        if new and before.keys() - after.keys():
            self.violations.append(
                f"request {name} is no longer {min(before.keys() - after.keys())}"
            )
        for kind in after.keys() - before.keys():
            self._history.fired[f"ProvisioningRequest {kind}: {after[kind]}"] += 1
            if kind == "Provisioned":
                self._check_room(name, new["spec"]["podSets"][0]["count"])
            elif kind != "Accepted" and name not in self._jobs:
                self._over_at.setdefault(name, self._world.now)

    def _check_room(self, name, count):
        cluster, wanted, room = self._world.cluster, self._asked[name][2]["selector"], 0
        for node_name, node in cluster.nodes.items():
            taints = (t for t in node["spec"].get("taints") or () if t["effect"] == "NoSchedule")
            is_open = is_ready(node) and all(taint["key"] in _HARMLESS for taint in taints)
            if is_open and wanted.items() <= node["metadata"]["labels"].items():
                pods = (
                    p for p in cluster.pods_on(node_name) if p["status"]["phase"] != "Succeeded"
                )
                asked = (p["spec"]["containers"][0]["resources"]["requests"]["cpu"] for p in pods)
                free = parse_quantity("cpu", node["status"]["allocatable"]["cpu"])
                room += (free - sum(parse_quantity("cpu", each) for each in asked)) // _MILLICORES
        if room < count:
            self.violations.append(f"request {name} is Provisioned with room for {room} of {count}")


def _true(found):
    conditions = (found or {}).get("status", {}).get("conditions", ())
    return {each["type"]: each["reason"] for each in conditions if each["status"] == "True"}
