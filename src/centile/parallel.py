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
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from distributed import Client

from centile.errors import InputError
from centile.notes import Progress, tracked
from centile.options import Run, WorkersLike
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
                pool = _Threads(cores, len(chunks))
                start = partial(pool.results, work, chunks)
            try:
                return gathered(start())
            finally:
                pool.shutdown(cancel_futures=True)


class _Threads(ThreadPoolExecutor):
    """The threads of one `Workers.map`, which keep every core busy to the end.

    Chunks that do not make up a whole round start along with the last one, if the system will then
    hold them to the same cores. A thread with no chunk left helps those that have one.
    """

    def __init__(self, cores: int, chunks: int) -> None:
        odd = chunks % cores if chunks > cores == _cores() else 0
        super().__init__(cores + odd - (chunks == 1))  # A lone chunk stays on the calling thread.
        self._cores, self._unfinished = cores, set(range(chunks))
        self._first_odd, self._last_round = chunks - odd, Future[None]()

    @property
    def any_idle(self) -> bool:
        return len(self._unfinished) < self._cores

    def results[Chunk, Result](
        self, work: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        context = copy_context()  # So that notes go where this thread's do.
        context.run(_threads.set, self)

        def run(position: int) -> Result:
            if position >= self._first_odd:
                self._last_round.result()
            elif position == self._first_odd - 1:
                self._last_round.set_result(None)
            result = context.copy().run(work, chunks[position])
            self._unfinished.remove(position)
            return result

        if len(chunks) == 1:
            return map(run, [0])
        # The odd chunks are sent first, so that each waits on a thread of its own.
        odd = self.map(run, range(self._first_odd, len(chunks)))
        return chain(self.map(run, range(self._first_odd)), odd)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._last_round.cancel()
        super().shutdown(wait, cancel_futures=cancel_futures)


_threads: ContextVar[_Threads | None] = ContextVar("threads", default=None)


def with_idle_threads[Part, Result](
    work: Callable[[Part], Result], parts: Sequence[Part]
) -> Iterable[Result]:
    """From within a chunk: the results in order. This thread does all that no other has begun."""
    if len(parts) == 1 or (pool := _threads.get()) is None or not pool.any_idle:
        return map(work, parts)
    offers = [pool.submit(work, part) for part in parts[1:]]
    own = {k: work(part) for k, part in enumerate(parts) if not k or offers[k - 1].cancel()}
    return [own[k] if k in own else offers[k - 1].result() for k in range(len(parts))]


class shared_property[Value](cached_property[Value]):
    """Threads that want it at once would each work it out, and fight for the GIL. These wait."""

    _lock = threading.RLock()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        with self._lock:
            return super().__get__(instance, owner)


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
        and not multiprocessing.current_process().daemon
    )


_adopted: list[Callable[[int], Any]] = []


def _adopt(work: Callable[[Any], Any], chunks: Sequence[Any]) -> None:
    """Runs in a forked worker, which inherits work and chunks that could not be pickled."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _threads.set(None)
    _adopted[:] = [lambda position: work(chunks[position])]


def _run_adopted(position: int) -> Any:
    return _adopted[0](position)
