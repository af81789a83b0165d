"""Work runs in other processes, which are warmed beforehand and can be stopped at any moment."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from centile.errors import InputError
from centile.notes import log

WARM, MOST = 2, 4
_answers: IO[bytes] | None = None


class Lost(Exception):
    """The worker was stopped, or it met a fault in centile itself."""


class Ticket:
    """One call's progress, and the way to stop it."""

    def __init__(self) -> None:
        self.progress: tuple[str, int, int] = ("", 0, 0)
        self.cancelled, self.lock = False, threading.Lock()
        self.worker: _Worker | None = None

    def cancel(self) -> None:
        with self.lock:
            self.cancelled = True
            if self.worker:
                self.worker.kill()


class _Worker:
    def __init__(self, root: Path) -> None:
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path if path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "centile.web.worker", str(root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": paths, "TMPDIR": str(root), "TEMP": str(root)},
            start_new_session=True,
        )

    def call(self, request: object, ticket: Ticket) -> tuple[str, Any]:
        try:
            _send(cast("IO[bytes]", self.process.stdin), request)
            while (answer := pickle.load(cast("IO[bytes]", self.process.stdout)))[0] == "progress":
                ticket.progress = answer[1]
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            self.kill()
            return "lost", "The work ended early. The computer may have run out of memory."
        return cast(tuple[str, Any], answer)

    def kill(self) -> None:
        if self.process.poll() is None and hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)  # With any process that it started.
        with suppress(OSError), self.process:
            self.process.kill()


class Pool:
    def __init__(self, root: Path) -> None:
        self.root, self.closed = root, False
        self.places, self.lock = threading.Semaphore(MOST), threading.Lock()
        self.started: list[_Worker] = []
        self.idle = deque(self._start() for _ in range(WARM))

    def _start(self) -> _Worker:
        with self.lock:
            if self.closed:
                raise Lost("centile has stopped.")
            self.started.append(_Worker(self.root))
            return self.started[-1]

    def call[Result](
        self,
        folder: Path,
        work: Callable[..., Result],
        *given: object,
        ticket: Ticket | None = None,
    ) -> Result:
        """The work runs in the folder, so that messages and commands have short paths."""
        ticket = ticket or Ticket()
        with self.places:
            with ticket.lock:
                if ticket.cancelled:
                    raise Lost("The work was cancelled.")
                try:
                    ticket.worker = worker = self.idle.pop()
                except IndexError:
                    ticket.worker = worker = self._start()
            kind, value = worker.call((folder, work, given), ticket)
            with ticket.lock:
                ticket.worker = None
            if worker.process.poll() is None:
                self.idle.append(worker)
            else:
                self.idle.appendleft(self._start())
        if kind != "result":
            raise (InputError if kind == "refused" else Lost)(value)
        return cast(Result, value)

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for worker in self.started:
            worker.kill()


def _send(stream: IO[bytes], item: object) -> None:
    stream.write(pickle.dumps(item))
    stream.flush()


def tell_progress(label: str, done: int = 0, total: int = 0) -> None:
    if _answers:
        _send(_answers, ("progress", (label, done, total)))


def work_for_the_app(root: str, warm: Callable[[], None]) -> None:
    """The whole life of a worker."""
    global _answers
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not spoil an answer.
    log.addHandler(logging.NullHandler())  # Notes name people, so they stay off the terminal.
    warm()
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send(_answers, _answer(*pickle.load(sys.stdin.buffer)))
            os.chdir(root)
    shutil.rmtree(root, ignore_errors=True)  # The app was killed, and cannot do this itself.
    os._exit(0)


def _answer(folder: Path, work: Callable[..., object], given: tuple[object]) -> tuple[str, object]:
    try:
        os.chdir(folder)
        return "result", work(*given)
    except InputError as error:
        return "refused", error.message
    except Exception as error:
        logging.getLogger().exception("A fault in centile:")
        return (
            "lost",
            f"This is a fault in centile, and not in your files ({type(error).__name__}).",
        )
