"""The first rows of a table and what its columns hold, for the choices beside them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

import centile
from centile.data.cells import holds_numbers, label, labels
from centile.data.evidence import is_healthy, is_near_id
from centile.data.headers import ID, ROW_INDEX, usual_role, words_of
from centile.data.regions import region
from centile.data.selection import select_table
from centile.data.sexes import decoded
from centile.data.table import Table
from centile.errors import InputError
from centile.options import Schema
from centile.terms.variables import AGE, SEX, levels_of
from centile.web.cards import card_of
from centile.web.units import columns_by_kind, likely_units
from centile.web.work import Work, typed_file

ROWS, MAX_COLUMNS, MAX_MEASURES, MAX_LEVELS, MAX_TYPED = 6, 300, 8, 12, 50
MOSTLY_FILLED = 0.8
WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods")


class Column(NamedTuple):
    cells: list[str]
    is_measure: bool
    is_number: bool
    levels: dict[str, int]
    """How many rows have each value, if the values are few."""
    healthy: list[str]
    is_coded: bool
    """Whether, as a column of sexes, it would need explaining."""
    may_be_covariate: bool


class Sheet(NamedTuple):
    name: str
    rows: int
    width: int
    columns: dict[str, Column]


@dataclass
class Preview:
    sheets: list[Sheet] = field(default_factory=list)
    """One, unless the files could not be put together."""
    roles: dict[str, str] = field(default_factory=dict)
    diagnosis: str | None = None
    head_size: str | None = None
    usual_covariates: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    """Of age and sex, those that may be typed for each of `ids`."""
    ids: list[str] = field(default_factory=list)
    typed: dict[str, list[str]] = field(default_factory=dict)
    """What has been typed for them."""
    kinds: dict[str, list[str]] = field(default_factory=dict)
    """The columns that have a unit."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the kinds that seem not to be in the norms' unit."""
    tabs: list[str] = field(default_factory=list)
    """The names of the sheets of any workbooks."""
    sexes: tuple[str, ...] = ("F", "M")

    @property
    def columns(self) -> dict[str, Column]:
        return {name: each for sheet in self.sheets for name, each in sheet.columns.items()}


def preview(work: Work, slot: str, about: list[str], sheets: Sequence[str] = ()) -> Preview:
    """The columns that a question is `about` come first. It may offer a workbook's `sheets`."""
    answers, found = work.answers.get(slot, {}), Preview()

    def given(names: str) -> dict[str, str]:
        return {name: answers[name] for name in names.split() if answers.get(name)}

    found.tabs = _tabs(work.files[slot])
    if slot != "cohort":
        with suppress(InputError):
            found.sexes = levels_of(work.model().submodels[0].variables, SEX) or found.sexes
    try:
        frame = work.read(slot)
    except InputError:
        for file in work.files[slot][:6]:
            offered = sheets[:6] if file.lower().endswith(WORKBOOKS) else ()
            for sheet in offered or [answers.get("sheet", "")]:
                with suppress(InputError):
                    frame = centile.read(file, sheet=sheet or None, **given("decimal"))
                    name = sheet if offered else file.partition("/")[2]
                    found.sheets.append(_sheet(name, frame, about))
        return found
    found.kinds = columns_by_kind(frame)
    if slot in ("people", "controls"):
        with suppress(InputError):
            found.units = likely_units(frame, card_of(work.model()).typical())
    # The roles are wanted most when the guards refuse them, so those that are asked about rest.
    for ignored in ([], [name for name in about if name in frame]):
        with suppress(InputError):
            schema = Schema(ignore=ignored, **given("id visit age sex site"))  # type: ignore[arg-type]
            _add_roles(found, frame, schema)
            break
    if found.ids and typed_file(slot) in work.files[slot]:
        for role in {AGE, SEX} & {*pd.read_csv(typed_file(slot), nrows=0)} & {*frame}:
            found.typed[role] = list(map(_text, frame[role]))
        found.lacking = [role for role in (AGE, SEX) if role in (*found.lacking, *found.typed)]
    first = [*about, *found.roles.values(), *filter(None, [found.diagnosis, found.head_size])]
    found.sheets = [_sheet("", frame, first)]
    return found


def _tabs(files: list[str]) -> list[str]:
    names = []
    for file in files:
        if file.lower().endswith(WORKBOOKS):
            with suppress(CalamineError, OSError):
                names += CalamineWorkbook.from_path(file).sheet_names
    return list(dict.fromkeys(names))


def _add_roles(found: Preview, frame: pd.DataFrame, schema: Schema) -> None:
    selection = select_table(Table(frame), schema, needs_age=False)
    found.roles = dict(selection.roles)
    found.diagnosis = selection.diagnosis or next(iter(selection.patient_columns()), None)
    if size := selection.head_size:
        # Those with no head size would be left out of the fit.
        complete = size.kind == "number" and selection.table[size.header].notna().mean() >= 0.95
        found.head_size, found.usual_covariates = size.header, [size.header] * bool(complete)
    ids = (
        list(map(label, selection.table[found.roles[ID]][: MAX_TYPED + 1]))
        if ID in found.roles
        else []
    )
    if len(frame) == 1 or len({*ids}) == len(frame) <= MAX_TYPED:
        found.ids = ids or ["This person"]
        found.lacking = [role for role in (AGE, SEX) if role not in found.roles]


def _sheet(name: str, frame: pd.DataFrame, first: list[str]) -> Sheet:
    frame = frame.loc[:, ~frame.columns.duplicated()]
    measures = {header for header in frame if region(header)}
    others = [header for header in frame if header not in measures][:MAX_COLUMNS]
    shown = [*first, *others, *[header for header in frame if header in measures][:MAX_MEASURES]]
    columns = {h: _column(frame[h], h in measures) for h in dict.fromkeys(shown) if h in frame}
    return Sheet(name, len(frame), frame.shape[1], columns)


def _column(values: pd.Series, is_measure: bool) -> Column:
    header, cells = str(values.name), [_text(value) for value in values[:ROWS]]
    is_number = holds_numbers(values)
    whole = not is_number or not (pd.to_numeric(values, errors="coerce") % 1 > 0).any()
    is_id = usual_role(header) == ID or is_near_id(header) or words_of(header)[-1:] == ["id"]
    names_rows = is_id or ROW_INDEX.fullmatch(header)
    # Those with no value would be left out of the fit.
    suits = not names_rows and values.nunique() > 1 and values.notna().mean() >= MOSTLY_FILLED
    if is_measure or not whole or values.nunique() > MAX_LEVELS:
        return Column(cells, is_measure, is_number, {}, [], False, bool(suits and is_number))
    found = labels(values)
    levels = dict(zip(found.names, map(int, found.counts()), strict=True))
    levels |= {"": int(blank)} if (blank := (found.codes < 0).sum()) else {}
    coded = not {*decoded(found, {}).names} <= {"F", "M"}
    healthy = list(filter(is_healthy, found.names))
    return Column(cells, is_measure, is_number, levels, healthy, coded, bool(suits))


def _text(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return f"{value:.7g}" if isinstance(value, float) else str(value)[:60]
