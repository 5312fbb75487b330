"""Moves that make new nodes differ from what was bought, or the scheduler refuse them."""

import math

from scaler.sandbox.azure import Startup
from scaler.sandbox.manifests import NODE_AGENT
from tests.stories.soak.history import POOLS
from tests.stories.soak.moves import change_load, move
from tests.stories.soak.promises import STARTUP_TAINT

_DELAYS = (10, 25, 45, 90, math.inf)
"""Seconds after Ready. The start-up deadline is 60."""


@move(3)
def delay_new_nodes(history, rng):
    world, pool, seconds = history.world, rng.choice(POOLS), rng.choice(_DELAYS)
    if step := rng.choice((*Startup, None, None)):
        world.azure.delay_startup(pool, step, seconds)
    else:
        world.cluster.add_startup_taint(pool, STARTUP_TAINT, seconds=min(seconds, 1e6))
    history.fired[f"late nodes: {step or 'a taint that no flag names'}"] += 1
    change_load(history, rng)


@move(1)
def enlarge_the_daemon_set(history, rng):
    """Its new pods leave room for one workload pod on a node, or for none."""
    history.world.cluster.enlarge_pods(NODE_AGENT, cpu=rng.choice(("1", "3")))
    history.daemon_set_was_enlarged = True
    history.fired["DaemonSet enlarged"] += 1
    change_load(history, rng)


@move(2)
def refuse_pods_for_a_while(history, rng):
    world, pool, seconds = history.world, rng.choice(POOLS), rng.choice((10, 40, 90, 200))
    nodes = rng.choice((None, None, [vm.name for vm in world.azure.vms(pool)][:1]))

    def refuses(pod, node):
        name = node["metadata"]["name"]
        if refused := name.startswith(pool) if nodes is None else name in nodes:
            history.promises.refused_at.setdefault(name, world.now)
        return refused

    world.cluster.refuse_to_schedule(refuses, seconds=seconds)
    history.refusals_end = max(history.refusals_end, world.now + seconds)
    history.fired["scheduler refuses for a while"] += 1
    change_load(history, rng)


@move(1)
def wait_past_the_startup_deadline(history, rng):
    history.world.run_for(70)
