"""Call a public function with the user's answers, and keep the command that would do the same."""

import inspect
import shlex
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import centile
from centile.errors import InputError
from centile.messages import Message
from centile.notes import Note
from centile.published.catalogue import NAMES, PUBLISHED
from centile.web.pool import tell_progress
from centile.web.units import converted

Answers = dict[str, Any]
"""By the names of the options."""

SAME_SCANS = "same_scans"
"""An answer that only the app has: the controls are among those scored, and that is meant."""
ONE_SEX = "one_sex"
"""Another: several codes do mean the same sex."""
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
    kind: str = ""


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
    thorough: bool = False
    """Whether everyone in a long list is to get their report's verdict."""
    slot: str = ""
    done: Outcome = field(default_factory=Outcome)

    def outcome(self, task: Callable[[Work], Any]) -> Outcome:
        try:
            self.done.result = task(self)
        except InputError as error:
            self._keep(error.notes)
            self.done.problem = Remark(self.slot, "warning", error.message)
        return self.done

    def model(self) -> centile.Model:
        if self.norms in PUBLISHED:
            tell_progress("Getting the norms ready. The first time, they are downloaded")
        elif self.norms not in NAMES and not zipfile.is_zipfile(self.norms):
            raise InputError(
                f"{Path(self.norms).name} is not a file of norms, or is damaged. Norms are made "
                "under “Build norms”, and their name usually ends in .centile."
            )
        model = centile.load(self.norms)
        if type(model) is not centile.Model:  # Its tables would name other files to be read.
            raise InputError("These norms are for images, and the app works only with tables.")
        return model

    def call(
        self, function: Callable[..., Any], words: Sequence[str], slot: str, **more: object
    ) -> Any:
        """`words` start the command, and the slot's files follow them."""
        self.slot, options = slot, self.options(function, slot) | more
        result = function(files := self.sources(slot), **options, progress=_tell_plainly)
        self._keep(centile.notes_of(result))
        self.done.commands.append(command([*words, *files], options))
        return result

    def options(self, function: Callable[..., Any], slot: str) -> Answers:
        """The answers that the function takes."""
        answers, taken = self.answers.get(slot, {}), {*inspect.signature(function).parameters}
        if answers.get("units"):  # The copy is a plain CSV file.
            taken -= {"sheet", "decimal"}
        return {k: v for k, v in answers.items() if k in taken and v not in ("", [])}

    def read(self, slot: str) -> pd.DataFrame:
        """The user's own values."""
        given = self.answers.get(slot, {})
        options = {k: given[k] for k in ("id", "visit", "decimal", "sheet") if given.get(k)}
        return centile.read(*self.files[slot], **options)

    def sources(self, slot: str) -> list[str]:
        """The slot's files or, if they are in other units, a converted copy."""
        if not (units := self.answers.get(slot, {}).get("units")):
            return self.files[slot]
        if not Path(copy := converted_file(slot)).exists():
            centile.write(converted(self.read(slot), units), copy)
        return [copy]

    def _keep(self, notes: Sequence[Note]) -> None:
        remarks = (Remark(self.slot, note.level, note.message, note.kind) for note in notes)
        self.done.remarks += [remark for remark in remarks if remark not in self.done.remarks]


def _tell_plainly(label: str, done: int, total: int) -> None:
    tell_progress(label.replace("Cross-validating", "Checking the fit"), done, total)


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
