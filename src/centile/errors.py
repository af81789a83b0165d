"""The error for faults in the user's input, and the wording that messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from centile.messages import Message, parts_of
from centile.notes import Note


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the way forward.

    Attributes:
        notes: These are the notes that were made before the fault was found.

    Example:
        >>> try:
        ...     centile.fit(controls, age="years")
        ... except centile.InputError as error:
        ...     print(error)
        The table has no column 'years' (named as age). ...
    """

    notes: tuple[Note, ...] = ()

    @property
    def message(self) -> Message:
        """The text, with its cause kept apart from the flags that would mend it.

        Returns:
            A string that also has a `cause`, and the `options` that would answer it.

        Example:
            >>> try:
            ...     centile.fit(centile.synthetic_cohort(50, patients=10))
            ... except centile.InputError as error:
            ...     print(error.message.options, error.message.columns)
            ('where',) ('diagnosis',)
        """
        return parts_of(self.args[0] if self.args else "")


class UnknownOption(InputError, TypeError):
    """A mistyped keyword, which Python programs know as a TypeError."""


def did_you_mean(name: object, known: Iterable[str]) -> str:
    nearest = get_close_matches(str(name), list(known), n=1, cutoff=0.65)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def one_of(what: str, name: object, choices: Collection[str]) -> str:
    """The name, if it is among the choices."""
    if name not in choices:
        hint = did_you_mean(name, choices)
        raise InputError(f"There is no {what} '{name}'.{hint} Choose from: {', '.join(choices)}.")
    return str(name)


def listing(
    items: Iterable[object], most: int = 6, total: int | None = None, separator: str = ", "
) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = (len(names) if total is None else total) - most
    return separator.join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def with_counts(names: Iterable[str], counts: Iterable[int], most: int = 6) -> str:
    return listing((f"{name} ({n:,})" for name, n in zip(names, counts, strict=True)), most)
