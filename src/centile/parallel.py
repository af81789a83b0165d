"""Spread chunks of work over cores, or a cluster.

Threads start at once and share results, and the solver's compiled passes let go of the GIL, so fits
use them. Long work that is mostly Python, such as many small fits or pages, gains nothing from
threads. It runs in forked processes where that is safe, which need no copying and no imports.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from distributed import Client

from centile.errors import InputError
from centile.notes import Progress, tracked
from centile.options import Run, WorkersLike
from centile.threads import Threads, within_chunk
lazy from centile.cluster import connect, results_from


class Workers:
    def __init__(self, workers: WorkersLike = 1, progress: Progress = False) -> None:
        self.progress = progress
        if isinstance(workers, str) and workers.lstrip("-").isdecimal():
            workers = int(workers)
        self.count = int(workers) if isinstance(workers, int | np.integer) else None
        self.cluster: Client | None = None
        if self.count is not None and self.count < 1:
            raise InputError(f"workers must be 1 or more, not {workers}.")
        if self.count is None and workers is not None:
            self.cluster = connect(workers)

    @classmethod
    def of(cls, run: Run) -> Workers:
        return cls(run.workers, run.progress)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Work that has been sent to a cluster does not spread any further."""
        return Workers, ()

    def map[Chunk, Result](
        self,
        work: Callable[[Chunk], Result],
        chunks: Sequence[Chunk],
        label: str = "",
        long: bool = False,
    ) -> list[Result]:
        """The results in order. Work with a label reports its progress.

        `long` work may run in other processes, so it must return all that it has to give.
        """
        cores = self.count or _cores()

        def gathered(results: Iterable[Result]) -> list[Result]:
            return list(tracked(results, len(chunks), label, self.progress if label else None))

        if long and self.cluster is not None:
            return gathered(results_from(self.cluster, partial(_tuned, work), chunks))
        with tuned_for_small_arrays():
            if cores == 1:
                return gathered(map(work, chunks))
            pool: Executor
            if long and len(chunks) > 1 and _can_fork():
                count = min(cores, len(chunks))
                pool = ProcessPoolExecutor(
                    count, multiprocessing.get_context("fork"), _adopt, (work, chunks)
                )
                start = partial(pool.map, _run_adopted, range(len(chunks)))
            else:
                pool = Threads(cores, len(chunks), cores == _cores())
                start = partial(pool.results, work, chunks)
            try:
                return gathered(start())
            finally:
                pool.shutdown(cancel_futures=True)


def slices(total: int, most: int, unit: int = 1) -> list[slice]:
    """Runs of near-equal length, none longer than `most`. All but the last are whole units."""
    unit = 1 if most % unit else unit
    count, units = -(-total // most), -(-total // unit)
    ends = [min(units * k // count * unit, total) for k in range(1, count + 1)]
    return [slice(start, stop) for start, stop in pairwise([0, *ends])]


@contextmanager
def tuned_for_small_arrays() -> Iterator[None]:
    """One BLAS thread: our matrices are too small to share out, and would fight the workers."""
    # Freeing a large block teaches glibc to keep temporaries' pages instead of faulting them anew.
    np.empty(4_000_000)
    with _blas().limit(limits=1, user_api="blas"):
        yield


def _tuned[Chunk, Result](work: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    with tuned_for_small_arrays():
        return work(chunk)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _can_fork() -> bool:
    return (
        sys.platform == "linux"
        and threading.current_thread() is threading.main_thread()
        and not within_chunk()
        and not multiprocessing.current_process().daemon
    )


_adopted: list[Callable[[int], Any]] = []


def _adopt(work: Callable[[Any], Any], chunks: Sequence[Any]) -> None:
    """Runs in a forked worker, which inherits work and chunks that could not be pickled."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _adopted[:] = [lambda position: work(chunks[position])]


def _run_adopted(position: int) -> Any:
    return _adopted[0](position)
