"""Call a public function with the user's answers, and keep the command that would do the same."""

import inspect
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import centile
from centile.errors import InputError
from centile.messages import Message
from centile.notes import Note
from centile.published.catalogue import PUBLISHED
from centile.web.pool import tell_progress

Answers = dict[str, Any]
"""By the names of the options."""

ADDED = "added"
"""The folder of the tables that the app makes from answers."""


def typed_file(slot: str) -> str:
    return f"{ADDED}/{slot}-as-typed.csv"


def converted_file(slot: str) -> str:
    return f"{ADDED}/{slot}-converted.csv"


class Remark(NamedTuple):
    slot: str
    """The table that it is about, if any."""
    level: str
    message: Message


@dataclass
class Outcome:
    result: Any = None
    problem: Remark | None = None
    remarks: list[Remark] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


@dataclass
class Work:
    """All that a task needs of its job. Paths are from the job's folder."""

    norms: str
    files: dict[str, list[str]]
    answers: dict[str, Answers]
    scored: str
    slot: str = ""
    done: Outcome = field(default_factory=Outcome)

    def outcome(self, task: Callable[["Work"], Any]) -> Outcome:
        try:
            self.done.result = task(self)
        except InputError as error:
            self._keep(error.notes)
            self.done.problem = Remark(self.slot, "warning", error.message)
        return self.done

    def model(self) -> "centile.Model":
        if self.norms in PUBLISHED:
            tell_progress("Getting the norms ready. The first time, they are downloaded")
        model = centile.load(self.norms)
        if type(model) is not centile.Model:  # Its tables would name other files to be read.
            raise InputError("These norms are for images, and the app works only with tables.")
        return model

    def call(
        self, function: Callable[..., Any], words: Sequence[str], slot: str, **more: object
    ) -> Any:
        """`words` start the command, and the slot's files follow them."""
        self.slot, taken = slot, inspect.signature(function).parameters
        answers = self.answers.get(slot, {}).items()
        options = {k: v for k, v in answers if k in taken and v not in ("", [])} | more
        result = function(self.files[slot], **options, progress=tell_progress)
        self._keep(centile.notes_of(result))
        self.done.commands.append(command([*words, *self.files[slot]], options))
        return result

    def _keep(self, notes: Sequence[Note]) -> None:
        remarks = (Remark(self.slot, note.level, note.message) for note in notes)
        self.done.remarks += [remark for remark in remarks if remark not in self.done.remarks]


def command(words: Sequence[str], options: Mapping[str, object]) -> str:
    words = ["centile", *words]
    for name, value in options.items():
        flag = "-o" if name == "output" else "--" + name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            if each is False:
                words.append(f"--no-{name}")
            else:  # Alone, a value that starts with a dash would pass for a flag.
                words += [f"{flag}={each}"] if str(each).startswith("-") else [flag, str(each)]
    return shlex.join(words)


def as_pattern(name: str) -> str:
    """A command would split a column's name at a comma, so that is matched by a wildcard."""
    return name.replace("[", "[[]").replace(",", "?") if "," in name else name
