"""BIDS: sessions files, and the JSON sidecars that give a table's age unit and sex codes."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from centile.data.ages import age_unit_of
from centile.data.cells import label, labels
from centile.data.headers import usual_role
from centile.data.sexes import decoded
from centile.errors import InputError, listing
from centile.io.files import as_utf8, read_bytes
from centile.io.tables import table_from_text
from centile.messages import how
from centile.notes import inform, warn
from centile.options import Files
from centile.terms.variables import AGE, SEX

Sidecar = dict[str, dict[str, Any]]
"""Each column's fields, with their keys in lower case."""

_UNITS = {
    "years": "years?|yrs?|y",
    "months": "months?|mos?|mths?",
    "weeks": "weeks?|wks?|w",
    "days": "days?|d",
}
_SEXES = {"F": "female", "M": "male"}


def with_sidecar(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A TSV file's table, made to say for itself what the JSON file beside it says."""
    stem, tsv, _ = path.name.rpartition(".tsv")
    file = path.with_name(f"{stem}.json")
    return _described(table, _sidecar(file), file.name) if tsv else table


def read_sessions(
    paths: Sequence[Path], opened: Mapping[Path, bytes], options: Files
) -> list[pd.DataFrame]:
    """One table for each header and sidecar, so that thousands of tiny files are parsed at once."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    roots = {path: path.absolute().parent.parent for path in paths if path not in opened}
    # Many data sets describe age once, for the participants, and mean it for the sessions too.
    shared = {
        root: _sidecar(root / "participants.json") | _sidecar(root / "sessions.json")
        for root in set(roots.values())
    }
    for path in paths:
        text = as_utf8(opened[path] if path in opened else read_bytes(path), path).decode()
        header, *rows = [line for line in text.splitlines() if line.strip()] or ["session_id"]
        if not re.search("participant_id", header, re.IGNORECASE):
            subject = path.name.partition("_")[0]
            header, rows = f"participant_id\t{header}", [f"{subject}\t{row}" for row in rows]
        # A subject's own sidecar overrides the data set's, column by column.
        sidecar = shared[roots[path]] | _sidecar(path.with_suffix(".json")) if path in roots else {}
        alike[header, json.dumps(sidecar)] += rows
    name = paths[0] if len(paths) == 1 else Path("sub-*_sessions.tsv")
    return [
        _described(
            table_from_text("\n".join([header, *rows]).encode(), name, options),
            json.loads(sidecar),
            "The sessions' sidecar",
        )
        for (header, sidecar), rows in alike.items()
    ]


def _sidecar(file: Path) -> Sidecar:
    if not file.is_file():
        return {}
    text = as_utf8(read_bytes(file), file)
    try:
        columns = json.loads(text.strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON ({error}). Mend it or remove it.") from None
    return {
        name.casefold(): {key.casefold(): value for key, value in fields.items()}
        for name, fields in (columns.items() if isinstance(columns, dict) else ())
        if isinstance(fields, dict)
    }


def _described(table: pd.DataFrame, sidecar: Sidecar, source: str) -> pd.DataFrame:
    for name in [name for name in table.columns if name.casefold() in sidecar]:
        fields = sidecar[name.casefold()]
        if usual_role(name) == AGE or re.match(r"(?i)age[\W_]", name):
            table = _with_age_unit(table, name, _age_unit(fields, source), source)
        elif isinstance(levels := fields.get("levels"), dict):
            table = _with_sexes(table, name, levels, source)
    return table


def _age_unit(fields: Mapping[str, Any], source: str) -> str | None:
    """Units are free text, such as 'years old'. Some data sets say it only in the description."""

    def units_in(text: str, before: str) -> list[str]:
        return [u for u, words in _UNITS.items() if re.search(rf"(?i){before}({words})\b", text)]

    units, description = str(fields.get("units", "")), str(fields.get("description", ""))
    if re.fullmatch(r"(?i)(hour|minute|second)s?", units):
        raise InputError(f"{source} gives ages in {units}. Convert them to days or years.")
    found = units_in(units, r"\b") or units_in(description, r"(?:\bin |\()")
    return found[0] if found else None


def _with_age_unit(table: pd.DataFrame, name: str, unit: str | None, source: str) -> pd.DataFrame:
    own = age_unit_of(name, None)
    if unit in (None, own):
        return table
    if usual_role(name) != AGE:
        if unit not in name.casefold():
            warn(
                "age_unit",
                f"{source} gives '{name}' in {unit}."
                + how(f" To use it, add --age-unit {unit}.", "age", "age_unit"),
            )
        return table
    if own != "years" or re.search(r"(?i)y(ea)?rs", name):
        raise InputError(f"{source} says that '{name}' is in {unit}. Correct it, or the header.")
    headers = (f"{name}_{unit}", f"age_{unit}", f"age_in_{unit}", f"age_at_scan_{unit}")
    free = (h for h in headers if h not in table and age_unit_of(h, None) == unit)
    header = next(free, f"{name} in {unit}")
    inform("sidecar", f"{source} gives '{name}' in {unit}, so it is read as '{header}'.")
    return table.rename(columns={name: header})


def _sex(words: Sequence[str]) -> str | None:
    """The one sex that these words name."""
    found = _SEXES.keys() & decoded(labels(pd.Series(words, dtype=object)), {}).names
    return _SEXES[found.pop()] if len(found) == 1 else None


def _with_sexes(
    table: pd.DataFrame, name: str, levels: Mapping[str, Any], source: str
) -> pd.DataFrame:
    sexes, is_sex = {}, usual_role(name) == SEX
    for code, level in levels.items():
        text = str(level.get("Description", "") if isinstance(level, dict) else level)
        # Under another header, 'male patients' is a group and not a sex.
        if sex := _sex(re.findall(r"\w+", text) if is_sex else [text]):
            sexes[label(code).casefold()] = sex
    if not (is_sex or len(set(sexes.values())) == 2):
        return table
    cells = labels(table[name])
    changed = {c: sex for c in cells.names if (sex := sexes.get(c.casefold())) and sex != _sex([c])}
    if not changed:
        return table
    codes = listing(f"{code} is {sex}" for code, sex in changed.items())
    inform("sidecar", f"{source} gives the codes of '{name}': {codes}.")
    words = pd.Series(cells.text(), index=table.index).replace(changed)
    return table.assign(**{name: words.where(cells.codes >= 0)})
