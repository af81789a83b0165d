"""Notes and progress for the user. Warnings reach standard error with no set-up."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger("centile")
of_measures = log.getChild("measures")
"""For a fit's notes about its measures, as opposed to its people."""
_quiet: ContextVar[frozenset[str]] = ContextVar("quiet", default=frozenset())
for _logger in (log, of_measures):
    _logger.addFilter(lambda record: _quiet.get().isdisjoint((log.name, record.name)))


@contextmanager
def quietly(logger: logging.Logger = log) -> Iterator[None]:
    """For inner fits, whose notes would repeat or mislead."""
    token = _quiet.set(_quiet.get() | {logger.name})
    try:
        yield
    finally:
        _quiet.reset(token)


def tracked(items: Iterable[Item], total: int, label: str | None) -> Iterable[Item]:
    """The same items, behind a progress bar if there is a label and someone to see it."""
    if label is None or total < 2 or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)
