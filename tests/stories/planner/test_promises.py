import random

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.stories.soak.history import History
from tests.stories.soak.moves import WEIGHTS, play
from tests.stories.soak.seeds import run_history

SEEDS = st.integers(0, 2**32)
MOVE_NAMES = [name for name, weight in WEIGHTS.items() for _ in range(weight)]


@pytest.mark.slow
def test_the_promises_hold_under_any_mix_of_load_time_and_faults(redis_url):
    class Autoscaler(RuleBasedStateMachine):
        history = None

        @initialize(seed=SEEDS)
        def start(self, seed):
            self.history = History(redis_url, seed)

        @rule(name=st.sampled_from(MOVE_NAMES), seed=SEEDS)
        def move(self, name, seed):
            play(self.history, name, random.Random(seed))

        def teardown(self):
            if self.history:
                self.history.finish()
                self.history.world.close()

    # Shrinking would replay thousands of histories. `make soak` names a failure by one seed.
    quick = settings(max_examples=40, stateful_step_count=50, phases=[Phase.generate])
    run_state_machine_as_test(Autoscaler, settings=quick)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(10, id="a StatefulSet rests a second longer by the worker's clock"),
        pytest.param(17, id="only future pods need a label that a new node has yet to get"),
        pytest.param(105, id="headroom wants an outdated node back"),
        pytest.param(110, id="two waiting nodes share one spare place"),
        pytest.param(425, id="a probe would restart a tainted warm VM"),
        pytest.param(453, id="a grace period dates from a clock that was ahead"),
        pytest.param(515, id="only a buffer wants a pool that is remembered with a taint"),
        pytest.param(582, id="scale-up takes back a canary's old node at once"),
        pytest.param(588, id="a round's useless nodes go before the rest arrive"),
        pytest.param(630, id="two leaders disagree about a reservation"),
        pytest.param(871, id="a proposal makes a new node count as starting"),
        pytest.param(1473, id="terminating pods hold the room of future ones"),
        pytest.param(1776, id="a percentage limits a cluster with only a stopped VM"),
        pytest.param(2165, id="a buffer needs a label that the live nodes never got"),
        pytest.param(2209, id="one node of a round keeps its start-up taint past the deadline"),
        pytest.param(2989, id="a node with headroom and a used one are unneeded in turns"),
        pytest.param(8184, id="two leaders without Redis disagree about a buffer's status"),
        pytest.param(9293, id="a resize would reuse the list from before our delete"),
        pytest.param(9356, id="one request takes back the nodes that another gave back"),
    ],
)
@pytest.mark.slow
def test_histories_that_once_went_wrong(redis_url, seed):
    assert run_history(redis_url, seed)
