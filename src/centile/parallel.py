"""Spread chunks of work over cores. NumPy releases the GIL, so threads do, and cost no start-up."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from centile.errors import InputError

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    count: int | None = 1
    """None means one for each core."""
    progress: bool = False

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"workers must be 1 or more, not {self.count}.")

    def map(
        self, work: Callable[[Chunk], Result], chunks: Sequence[Chunk], label: str | None = None
    ) -> list[Result]:
        """The results in order. Work with a label gets a progress bar."""
        threads = min(self.count or _cores(), len(chunks))
        with single_threaded_blas():
            if threads <= 1:
                return self._collect(map(work, chunks), len(chunks), label)
            pool = ThreadPoolExecutor(threads)
            try:
                return self._collect(pool.map(work, chunks), len(chunks), label)
            finally:
                pool.shutdown(cancel_futures=True)

    def _collect(self, results: Iterator[Result], total: int, label: str | None) -> list[Result]:
        if not (self.progress and label):
            return list(results)
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        hidden = not (console.is_terminal or console.is_jupyter)
        return list(track(results, label, total, console=console, transient=True, disable=hidden))


def slices(total: int, most: int) -> list[slice]:
    """Runs of near-equal length, none longer than `most`."""
    count = -(-total // most)
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our matrices are too small to share out, and BLAS threads would fight with ours."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
