"""Keep a message's cause apart from its words about flags, which a web page has no use for."""

from collections.abc import Iterable


class Message(str):
    """All of the text, as a terminal shows it. Adding text to either end keeps the parts."""

    cause: str
    """The text with no flag, command or Python keyword."""
    options: tuple[str, ...]
    """The names of the options that would answer it."""
    columns: tuple[str, ...]
    """The columns that it is about."""
    choices: tuple[str, ...]
    """Values for the options, where the table would not show them."""

    def __add__(self, other: str) -> Message:
        return _joined(self, parts_of(other))

    def __radd__(self, other: str) -> Message:
        return _joined(parts_of(other), self)


def how(
    text: str,
    *options: str,
    plain: str = "",
    columns: Iterable[str] = (),
    choices: Iterable[str] = (),
) -> Message:
    """Words for a terminal or a program, to add to a cause with `+`. Elsewhere they are `plain`."""
    message = Message(text)
    message.cause, message.options = plain, options
    message.columns, message.choices = tuple(columns), tuple(choices)
    return message


NO_GUARDS = how(
    "If they are right as they are, use --no-guards (guards=False in Python).", "guards"
)


def parts_of(text: object) -> Message:
    return text if isinstance(text, Message) else how(str(text), plain=str(text))


def _joined(first: Message, second: Message) -> Message:
    return how(
        f"{first}{second}",
        *dict.fromkeys(first.options + second.options),
        plain=first.cause + second.cause,
        columns=first.columns + second.columns,
        choices=first.choices + second.choices,
    )
