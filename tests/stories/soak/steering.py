"""What a history adds when it runs with `--steer`."""

import itertools
import math

from tests.stories.helpers.reservations import LONGEST_HOLD, Holds


class Steering:
    def __init__(self, history):
        self._history, self._world = history, history.world
        self._holds = Holds(history.world)
        self._able_since = self._last_pass = -math.inf
        self._memory = itertools.cycle(("128Mi", "256Mi", "256Mi"))
        history.world.cluster.listen("pods", self._vary_the_next_pod)

    def after_pass(self, leader):
        """A reservation outlives its deadline only while no leader can reach the API server."""
        world = self._world
        if world.cluster.frozen or world.now > self._last_pass + leader.settings.scan_interval + 1:
            self._able_since = world.now
        self._last_pass = -math.inf if world.cluster.frozen else world.now
        for node, seconds in self._holds.current().items():
            held = min(seconds, world.now - self._able_since)
            assert held <= LONGEST_HOLD, f"{node} is reserved {held:.0f} s after Ready"
        if reserved := sum(map(bool, self._holds.values.values())):
            self._history.fired["(a node was reserved)"] = reserved

    def _vary_the_next_pod(self, old, new):
        """Pods of one kind would need no reservations. Two still fill a node."""
        if old is None and (app := new["metadata"]["labels"]["app"]) in self._history.apps:
            self._world.cluster.enlarge_pods(app, memory=next(self._memory))
