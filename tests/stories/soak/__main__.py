"""`make soak`: many seeded histories, on every core. `--first N --histories 1` replays one."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from scaler.sandbox.redis_server import RedisServer
from tests.stories.soak.seeds import STEPS, take_a_redis, try_seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--most-failures", type=int, default=10)
    options = parser.parse_args()
    fired, failures, done, began = Counter(), [], 0, time.monotonic()
    with ExitStack() as stack:
        directory, urls = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            multiprocessing.Queue(),
        )
        for job in range(options.jobs):
            urls.put(stack.enter_context(RedisServer(directory / str(job))).url)
        pool = stack.enter_context(multiprocessing.Pool(options.jobs, take_a_redis, (urls,)))
        seeds = range(options.first, options.first + options.histories)
        for done, (seed, faults, failure) in enumerate(pool.imap_unordered(try_seed, seeds), 1):
            fired += faults
            if failure:
                failures.append(seed)
                print(f"Seed {seed} failed:\n{failure}", flush=True)
            if done % 500 == 0:
                print(f"{done} histories in {time.monotonic() - began:.0f} s", flush=True)
            if len(failures) >= options.most_failures:
                break
    print("Times that each fault fired:")
    print(*(f"{count:8} {name}" for name, count in fired.most_common() if name), sep="\n")
    took = time.monotonic() - began
    print(f"{done} histories of {STEPS} steps in {took:.0f} s; failed: {failures or 'none'}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
