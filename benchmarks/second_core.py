"""What a second core gives a fit, beside what it gives two separate processes.

A shared machine's cores slow each other by turns, so the second figure is the most to be had.
"""

import argparse
import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import harmonic_mean

import numpy as np
from harness import MODELS, heavy_tailed

import centile

cohort = cache(heavy_tailed)


def seconds(model: str, measures: int, workers: int) -> float:
    logging.getLogger("centile").setLevel(logging.ERROR)
    table = cohort(37_407, 87, measures)
    start = time.perf_counter()
    centile.fit(table, workers=workers, **MODELS[model])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", type=int, default=[64, 80, 128])
    parser.add_argument("--model", choices=MODELS, default="auto")
    parser.add_argument("--turns", type=int, default=15)
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:

        def at_once(measures: int, workers: int, *pools: ProcessPoolExecutor) -> float:
            jobs = [pool.submit(seconds, options.model, measures, workers) for pool in pools]
            return harmonic_mean(job.result() for job in jobs) / len(pools)

        for measures in options.measures:
            ways = [(1, first), (2, first), (1, first, second)]
            turns = [[at_once(measures, *way) for way in ways] for _ in range(options.turns + 1)]
            one, *others = np.transpose(turns[1:])  # The first turn warms up.
            for name, own in zip(("a second core", "two processes"), others, strict=True):
                low, middle, high = np.quantile(one / own, [0.25, 0.5, 0.75])
                print(
                    f"{measures} measures, {name}: {middle:.2f} (quartiles {low:.2f}, {high:.2f})"
                )


if __name__ == "__main__":
    main()
