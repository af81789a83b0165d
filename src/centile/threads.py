"""Keep a set of threads busy to the end of their work, and out of each other's way."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cached_property, wraps
from itertools import chain
from typing import Any


class Threads(ThreadPoolExecutor):
    """For one list of chunks. A thread with no chunk left helps those that have one.

    If these are `all_cores`, the last round of chunks all start when its first one does. For a
    while more threads run than there are cores, but no core is left to finish alone.
    """

    def __init__(self, cores: int, chunks: int, all_cores: bool) -> None:
        early = min(cores - 1, chunks - cores) if all_cores and chunks > cores else 0
        super().__init__(cores + early - (chunks == 1))  # A lone chunk stays on the calling thread.
        self._cores, self._unfinished = cores, set(range(chunks))
        self._first_early, self._last_round = chunks - early, Future[None]()

    @property
    def any_idle(self) -> bool:
        return len(self._unfinished) < self._cores

    def results[Chunk, Result](
        self, work: Callable[[Chunk], Result], chunks: Sequence[Chunk]
    ) -> Iterator[Result]:
        context = copy_context()  # So that notes go where this thread's do.
        context.run(_threads.set, self)

        def run(position: int) -> Result:
            if position >= self._first_early:
                self._last_round.result()
            elif position == self._first_early - 1:
                self._last_round.set_result(None)
            result = context.copy().run(work, chunks[position])
            self._unfinished.remove(position)
            return result

        if len(chunks) == 1:
            return map(run, [0])
        # These are sent first, so that each waits on a thread of its own.
        early = self.map(run, range(self._first_early, len(chunks)))
        return chain(self.map(run, range(self._first_early)), early)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._last_round.cancel()
        super().shutdown(wait, cancel_futures=cancel_futures)


_threads: ContextVar[Threads | None] = ContextVar("threads", default=None)


def within_chunk() -> bool:
    return _threads.get() is not None


def with_idle_threads[Part, Result](
    work: Callable[[Part], Result], parts: Sequence[Part]
) -> Iterable[Result]:
    """From within a chunk: the results in order. This thread does all that no other has begun."""
    if len(parts) == 1 or (pool := _threads.get()) is None or not pool.any_idle:
        return map(work, parts)
    offers = [pool.submit(work, part) for part in parts[1:]]
    own = {k: work(part) for k, part in enumerate(parts) if not k or offers[k - 1].cancel()}
    return [own[k] if k in own else offers[k - 1].result() for k in range(len(parts))]


def shared_property[Value](method: Callable[[Any], Value]) -> cached_property[Value]:
    """Threads that want it at once would each work it out, and fight for the GIL. These wait."""
    name, key = method.__name__, f"{method.__name__} lock"

    @wraps(method)
    def once(self: Any) -> Value:
        # The lock is the instance's, so that no fork inherits it held. It cannot be pickled.
        with vars(self).setdefault(key, threading.Lock()):
            try:
                if name not in vars(self):
                    vars(self)[name] = method(self)
            finally:
                vars(self).pop(key, None)
        return getattr(self, name)

    return cached_property(once)
