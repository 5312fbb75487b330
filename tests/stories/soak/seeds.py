"""Playing the history of one seed. Not in `__main__`, which a pool's process cannot import."""

import gc
import logging
import random
import traceback
from collections import Counter

from tests.stories.soak.history import History
from tests.stories.soak.moves import WEIGHTS, play

STEPS = 50


def run_history(redis_url, seed):
    """How often each fault fired."""
    rng = random.Random(seed)
    history = History(redis_url, seed)
    try:
        for name in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
            play(history, name, rng)
        history.finish()
    finally:
        history.world.close()
    return history.fired + history.world.azure.fired


def take_a_redis(urls):
    global _redis_url
    _redis_url = urls.get()
    logging.disable()
    gc.freeze()


def try_seed(seed):
    """The seed, the faults that fired, and the traceback of a failure."""
    try:
        return seed, run_history(_redis_url, seed), None
    except Exception:
        return seed, Counter(), traceback.format_exc(limit=-3)
