"""Timing tools that the benchmarks share."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil

SHARED = Path(__file__).resolve().parents[2] / "shared"
FCON1000 = SHARED / "data/cohorts/fcon1000/fcon1000.csv"
PEERS = Path(__file__).parent / "peers"
ONE_THREAD = os.environ | {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
}
THALAMIC = {
    "family": "shasho",
    "mu": "sex + s(age, by=sex) + s(icv, by=sex) + random(site)",
    "sigma": "s(age)",
}
MODELS: dict[str, dict[str, Any]] = {"auto": {"covariates": ["icv"]}, "thalamic": THALAMIC}
COHORTS = ((2_374, 20, 150), (37_407, 87, 32))
"""People, sites and measures."""


class Timing(NamedTuple):
    wall: float
    cpu: float


def abide(pattern: str) -> pd.DataFrame:
    import centile

    folder = SHARED / "data/cohorts/abide1"
    return centile.read(*folder.glob("Phenotypic*"), *sorted(folder.glob(pattern)))


def heavy_tailed(
    people: int, sites: int, measures: int, df: float = 5, scale: float = 50, seed: int = 2027
) -> pd.DataFrame:
    """A synthetic cohort with some t noise added, so that the default model has values to judge."""
    import centile

    table = centile.synthetic_cohort(people, sites, measures, seed=seed)
    noise = np.random.default_rng(seed).standard_t(df, (people, measures))
    table[list(table.filter(like="region"))] += scale * noise
    return table


def timed(work: Callable[[], object], repeats: int = 5) -> Timing:
    """The median seconds, after one run to warm up."""
    work()
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return Timing(*map(median, zip(*runs, strict=True)))


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def command(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "centile", *map(str, arguments)], check=True, capture_output=True
    )


def watched(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and the peak megabytes of it and its workers together (on Linux)."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as notes:
        command = [sys.executable, "-m", "centile", *map(str, arguments)]
        process = psutil.Popen(command, stdout=notes, stderr=notes)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(own.memory_full_info().pss for own in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.5, 0.05 + (time.perf_counter() - start) / 20))
        notes.seek(0)
        if b"Traceback" in (text := notes.read()) or b"centile: " in text:
            raise RuntimeError(text.decode()[-2000:])
    return time.perf_counter() - start, peak / 2**20


def peer_seconds(adapter: str, table: pd.DataFrame, measures: Sequence[str], *first: str) -> float:
    """The median of the CPU times that an adapter in peers/ prints, or NaN if it cannot run.

    Rscript must be on PATH. PEER_PYTHON names an interpreter that has the Python peers.
    """
    program = "Rscript" if adapter.endswith(".R") else os.environ.get("PEER_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv", index=False)
        arguments = [program, PEERS / adapter, *first, path, *measures]
        done = subprocess.run(arguments, env=ONE_THREAD, text=True, capture_output=True, cwd=folder)
    if done.returncode:
        print(f"{adapter} {' '.join(first)} failed: {done.stderr[-300:]}", file=sys.stderr)
        return float("nan")
    lines = done.stdout.splitlines()
    return median(float(line.split()[1]) for line in lines if line.startswith("seconds"))
