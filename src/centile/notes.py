"""Notes and progress for the user, as data that a terminal or a web page can show."""

import logging
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

lazy from rich.console import Console
lazy from rich.progress import track

from centile.messages import Message, parts_of

Progress = bool | Callable[[str, int, int], object] | None
"""True for a bar on the terminal, or a function of a label, the steps done and the total."""


class Note(NamedTuple):
    """Something that centile decided, or that you should look at.

    Attributes:
        kind: This says what it is about, such as "roles" or "left_out", for a program to go by.
        level: This is "info" or "warning".
        text: This is the note itself, in plain words.

    Example:
        >>> roles = [note for note in centile.notes_of(model) if note.kind == "roles"]
        >>> print(roles[0].level, roles[0].text)
        info ID: id; Age: age; Sex: sex; Site: site
    """

    kind: str
    level: Literal["info", "warning"]
    text: str

    @property
    def message(self) -> Message:
        """The text, with its cause kept apart from the flags that would mend it.

        Returns:
            A string that also has a `cause`, and the `options` that would answer it.

        Example:
            >>> note = centile.notes_of(centile.read(centile.synthetic_cohort(50)))[0]
            >>> note.message.cause
            'Read table 1: 50 rows, ...'
        """
        return parts_of(self.text)


class _Notes(list[Note]):
    def __init__(self) -> None:
        self.subjects: set[Hashable] = set()


log = logging.getLogger("centile")
_collectors: ContextVar[tuple[_Notes, ...] | None] = ContextVar("collectors", default=())


def inform(kind: str, text: str) -> None:
    _record(Note(kind, "info", text))


def warn(kind: str, text: str, subject: Hashable = None) -> None:
    """Warnings reach standard error with no set-up. Only the first on a `subject` is given."""
    _record(Note(kind, "warning", text), subject)


def _record(note: Note, subject: Hashable = None) -> None:
    collectors, subject = _collectors.get(), subject or note
    # The parts of one model would each say the same of a table.
    if collectors is not None and not (collectors and subject in collectors[0].subjects):
        for notes in collectors:
            notes.append(note)
            notes.subjects.add(subject)
        getattr(log, note.level)(note.text, extra={"kind": note.kind})


@contextmanager
def _sent_to(collectors: tuple[_Notes, ...] | None) -> Iterator[None]:
    token = _collectors.set(collectors)
    try:
        yield
    finally:
        _collectors.reset(token)


@contextmanager
def collecting() -> Iterator[list[Note]]:
    """The notes that are made inside, and not those of other threads."""
    notes, outer = _Notes(), _collectors.get()
    with _sent_to(None if outer is None else (*outer, notes)):
        yield notes


def muted() -> AbstractContextManager[None]:
    """For work on folds and blocks, whose notes would repeat or mislead."""
    return _sent_to(None)


def tracked[Item](
    items: Iterable[Item], total: int, label: str, progress: Progress
) -> Iterator[Item]:
    """The same items, with progress reported after each."""
    if callable(progress):
        progress(label, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            progress(label, done, total)
    elif progress and total > 1 and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield from track(items, label, total, console=Console(stderr=True), transient=True)
    else:
        yield from items
