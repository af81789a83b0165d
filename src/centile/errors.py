"""The error for faults in the user's input, and the wording that messages share."""

from collections.abc import Iterable


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the way forward."""


def listing(items: Iterable[object], most: int = 6, total: int | None = None) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = (len(names) if total is None else total) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"
