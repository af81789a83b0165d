"""Tables of scores, as people by measures."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from centile.analysis.ties import ZRange
from centile.arrays import Array
from centile.data.cells import Labels, identifiers, label, unreadable
from centile.data.dataset import Dataset, InMemory, make_dataset
from centile.data.group_labels import with_group_names
from centile.data.headers import DIAGNOSIS, ID, Headers, meaning
from centile.data.measures import matching
from centile.data.roles import NO_COLUMN, find_roles
from centile.data.selection import Column, select_table
from centile.data.subjects import SharedIds
from centile.data.table import Table, with_sources
from centile.errors import InputError, counted, listing
from centile.io.files import is_path, name_of
from centile.io.reading import as_table
from centile.model.cells import MAX_CELLS
from centile.model.scoring import NUMBER_COLUMNS, RANGE_COLUMNS, TIE_COLUMNS
from centile.model.sites import SITE_ADJUSTMENT
from centile.notes import inform, warn
from centile.options import Files, GroupLabels, Schema, Source, Where, as_list
from centile.terms.variables import AGE, SEX, SITE

HELD_OUT = "held_out"
MAX_GROUPS = 30
MAX_UNREADABLE = 0.01
SCORES = {"slope_z": "slope", "z_diff": "change", "z": "value"}
"""Those of `slopes`, `change` and `score`, with what each judges."""
_OF_SLOPES = {"visits", "years", "slope", "slope_percent", "slope_z"}
_OF_CELLS = {
    *NUMBER_COLUMNS,
    *RANGE_COLUMNS,
    *TIE_COLUMNS,
    SITE_ADJUSTMENT,
    "row",
    "measure",
    "status",
    "outlier",
    "z_focal",
}


@dataclass(frozen=True)
class ScoreSet:
    dataset: Dataset
    """A row for each scan. Its values are those that were scored."""
    z: Array
    ends: ZRange
    held_out: Array
    group: Column | None
    head_size: Column | None
    columns: Mapping[str, Column]
    """The others that were asked for, under the names that they were asked for by."""
    score: str = "z"
    """The column that z was read from, which is one of SCORES."""

    def take(self, rows: Array) -> ScoreSet:
        taken = self.dataset.take(rows), self.z[rows], self.ends[rows], self.held_out[rows]
        return ScoreSet(*taken, self.group, self.head_size, self.columns, self.score)

    @property
    def measures(self) -> list[str]:
        return list(self.dataset.measures)

    @property
    def tied(self) -> Array:
        """For each measure, whether any of its values stands for a range of z."""
        return np.asarray(self.ends.tied.any(axis=0))

    @property
    def sites(self) -> Labels:
        return self.dataset.site or Labels(np.zeros(len(self.z), dtype=np.intp), ["all"])

    def numbers(self, name: str, purpose: str) -> tuple[str, Array]:
        if (column := self.columns[name]).kind == "factor":
            raise InputError(f"The {purpose} '{column.header}' does not hold numbers.")
        return column.header, self.dataset.numbers(column)

    def identity(self) -> pd.DataFrame:
        """What is the same for one scan in every file."""
        dataset, group = self.dataset, self.group and self.dataset.labels(self.group)
        frame = pd.DataFrame({ID: dataset.ids, AGE: np.nan_to_num(dataset.ages).round(4)})
        for role, cells in ((SEX, dataset.sex), (SITE, dataset.site), (DIAGNOSIS, group)):
            frame[role] = np.char.lower(cells.text()) if cells else ""
        return frame

    def scans(self) -> pd.MultiIndex:
        frame = self.identity()
        return pd.MultiIndex.from_frame(frame.assign(copy=frame.groupby(list(frame)).cumcount()))

    def grouped(
        self, control: object, labels: GroupLabels | None = None
    ) -> tuple[ScoreSet, Labels]:
        """Those who have a group, and their groups. The controls are the first."""
        if self.group is None:
            columns = listing(self.dataset.carried.columns, 20)
            raise InputError(f"Name the column of groups with --group. There are {columns}.")
        group, (codes, names) = self.group.header, self.dataset.labels(self.group)
        known = [name.casefold() for name in names]
        names = with_group_names(Labels(codes, names), labels).names
        if label(control).casefold() not in known:  # The controls may be named by their label.
            known = [name.casefold() for name in names]
        if label(control).casefold() not in known:
            raise InputError(
                f"Nobody has {group}={control}; there are {listing(names, 12)}. Name the controls"
                " with --control. Their scores may be in a file of their own, from `fit"
                " --cv-scores`."
            )
        if not 2 <= len(names) <= MAX_GROUPS:
            raise InputError(
                f"'{group}' needs 2 to {MAX_GROUPS} groups, and has {len(names):,}:"
                f" {listing(names)}."
            )
        if ungrouped := int(np.sum(codes < 0)):
            warn(
                "left_out", f"Left out {counted(ungrouped, 'person', 'people')} with no '{group}'."
            )
        order = np.argsort([name != label(control).casefold() for name in known], kind="stable")
        rows = np.flatnonzero(codes >= 0)
        return self.take(rows), Labels(np.argsort(order)[codes[rows]], [names[k] for k in order])


def read_scores(
    sources: Sequence[Source | Table],
    measures: Sequence[str] | str | None = None,
    where: Where | None = None,
    group: str | None = None,
    wanted: Mapping[str, str] | None = None,
) -> ScoreSet:
    """One scan of each person who has any score. A held-out score wins over any other.

    `wanted` are the names of other columns to read, with the purpose of each.
    """
    files = list(map(_widened, sources))
    table, names, cells = _together(files)
    z = cells[0]
    named: dict[str, Any] = {role: role for role in (ID, AGE, SEX, SITE) if role in table}
    selection = select_table(table, Schema(**named, elapsed=NO_COLUMN), where, needs_age=False)
    rows, chosen = selection.table.rows, np.ones(len(names), dtype=bool)
    if measures is not None:
        found = {pattern: matching(pattern, Headers(names)) for pattern in as_list(measures)}
        if absent := [pattern for pattern, matches in found.items() if not matches]:
            raise InputError(
                f"The scores have no measure {listing(absent)}; they have {listing(names)}."
            )
        chosen = np.isin(names, list(chain(*found.values())))
    if not (chosen := chosen & np.isfinite(z[rows]).any(axis=0)).any():
        raise InputError("These people have no scores. See the status column.")

    groups, icv = selection.group(group), selection.head_size
    columns = {n: selection.column(table.require(n, why)) for n, why in (wanted or {}).items()}
    covariates = filter(None, [groups, icv, *columns.values()])
    dataset = make_dataset(selection.everyone(), (), covariates, announce=False)
    z, values, *ties = cells = cells[..., chosen]
    dataset = dataset.with_values(list(compress(names, chosen)), InMemory(values))
    marks = table[HELD_OUT] if HELD_OUT in table else pd.Series("", range(len(table)))
    held_out = marks.astype(str).str.lower().isin(["true", "1", "1.0"]).to_numpy()
    scores = ScoreSet(dataset, z, ZRange(z, z), held_out, groups, icv, columns, files[0].score)

    rows = _merge_copies(scores, cells, rows)
    if ties:
        scores = replace(scores, ends=ZRange.of_centiles(z, *ties))
    scored = rows[np.isfinite(scores.z[rows]).any(axis=1)]
    if len(unscored := np.setdiff1d(rows, scored)):
        text = f"Left out {counted(len(unscored), 'scan')} with no score"
        warn("left_out", f"{text}: {listing(dataset.ids[unscored])}.")
    numbered = np.array([file.numbered for file in files])[dataset.source.codes]
    person = _people(scores, scored, numbered)
    order = dataset.in_visit_order(scored, person)
    first = order[np.unique(person[order], return_index=True)[1]]
    if later := len(scored) - len(first):
        warn("left_out", f"Each person counts once, so {later:,} later visits are left out.")
    return scores.take(np.sort(first))


def _people(scores: ScoreSet, rows: Array, numbered: Array) -> Array:
    """Groups or files that each number their people from 1 differ, where anything says so."""
    dataset = scores.dataset
    frame = scores.identity().assign(file=dataset.source.codes, id=dataset.names)
    first = frame.groupby([ID, "file"])[DIAGNOSIS].transform("first")
    named = frame.assign(first=first)[first != ""].groupby(ID)[["file", "first"]].nunique()
    # A few people change their diagnosis between files. Most do not.
    changed = named.loc[named["file"] > 1, "first"].gt(1).mean() > 0.5

    def apart_by(*keys: pd.Series | str) -> Array:
        within = frame.groupby(list(keys)).ngroup() if keys else 0
        return dataset.subjects.split_by(np.where(numbered, -1 - frame.index, within), rows)

    with suppress(SharedIds):
        return apart_by(first) if changed else apart_by()
    with suppress(SharedIds):
        return apart_by(DIAGNOSIS)
    return apart_by(DIAGNOSIS, "file")


def _merge_copies(scores: ScoreSet, cells: Array, rows: Array) -> Array:
    """Fill each scan's best row from its other rows, in place. Returns the best rows."""
    rows = rows[np.argsort(~scores.held_out[rows], kind="stable")]
    identity = scores.identity()
    ages = identity.pop(AGE).to_numpy()
    keys = identity.groupby(list(identity), sort=False, dropna=False).ngroup().iloc[rows].tolist()
    best: dict[object, list[int]] = defaultdict(list)
    (z, values, *_), file = cells, scores.dataset.source.codes
    for row, key in zip(rows.tolist(), keys, strict=True):
        for kept in best[key]:
            apart = np.abs(values[kept] - values[row])
            # Where the values agree, an age may have been rounded.
            near = abs(ages[kept] - ages[row]) <= (0.5 if np.isfinite(apart).any() else 0)
            if file[kept] != file[row] and near and not np.any(apart > 1e-6 * np.abs(values[kept])):
                # A held-out scan takes no score that is not, even where it has none.
                gaps = np.isnan(z[kept]) & np.isnan(values[kept])
                cells[:, kept, gaps] = cells[:, row, gaps]
                break
        else:
            best[key].append(row)
    return np.sort([row for rows in best.values() for row in rows])


class _File(NamedTuple):
    people: pd.DataFrame
    measures: list[str]
    cells: Array
    """(z, values and any ends of ties; people; measures)"""
    score: str
    numbered: bool
    """Whether its IDs are only the numbers of its rows."""


def _widened(source: Source | Table) -> _File:
    if is_path(source) and Path(source).is_dir():
        raise InputError(f"{source} is a folder. This takes tables of scores, and not maps.")
    table = source if isinstance(source, Table) else as_table(source, Files(id=ID))
    usual = {*_OF_CELLS, ID, HELD_OUT, *SCORES, "slope", "value_before"} - set(table.names)
    if spelt := {name: name.lower() for name in table.names if name.lower() in usual}:
        table = Table(table.as_typed(table.names).rename(columns=spelt))
    kind = next((name for name in SCORES if name in table), "z")
    if absent := [name for name in ("row", ID, "measure", kind) if name not in table]:
        raise InputError(
            f"{name_of(source) if is_path(source) else 'The table'} has no column "
            f"{listing(absent)}. Give it as `centile score` writes it, without --wide."
        )
    table = table.view(table.rows, ID)
    score = table[kind]
    # Such as every negative one in brackets. What is left would be a biased sample.
    if len(bad := unreadable(score)) > max(2, MAX_UNREADABLE * len(score)):
        raise InputError(
            f"{len(bad):,} scores are not plain numbers, such as '{score.iloc[bad[0]]}'."
        )
    ids, position = pd.Index(identifiers(table[ID])), table.numbers("row")
    place, person = (pd.factorize(part)[0] for part in (position, ids))
    row = pd.factorize(place * len(ids) + person)[0]
    column, names = pd.factorize(table["measure"].astype(str))
    first = np.flatnonzero(np.diff(np.maximum.accumulate(row), prepend=-1))
    if len(first) * len(names) > MAX_CELLS:
        raise InputError(f"People by measures is over the limit of {MAX_CELLS:,}.")
    if np.bincount(row * len(names) + column).max(initial=0) > 1:
        raise InputError(
            "The scores have a row and measure more than once. Give each file on its own."
        )
    value = "slope" if kind == "slope_z" else "value"
    values = table.numbers(value) if value in table else np.full(len(table), np.nan)
    if kind != "z":
        text = f"so {kind} stands for z, and the {SCORES[kind]} for the value"
        inform("analysis", f"These are scores of change, {text}.")
    if kind == "z_diff":
        values -= table.numbers("value_before")
    layers = [table.numbers(kind), values]
    if kind == "z" and all(name in table for name in TIE_COLUMNS):
        layers += map(table.numbers, TIE_COLUMNS)
    cells = np.full((len(layers), len(first), len(names)), np.nan)
    cells[:, row, column] = layers
    of_cells = _OF_CELLS | _OF_SLOPES if kind == "slope_z" else _OF_CELLS
    people = table.view(first, ID).as_typed([name for name in table.names if name not in of_cells])
    roles = find_roles(Table(people), {r: r if r in people else None for r in (AGE, SEX, SITE)})
    people = people.assign(id=ids[first]).rename(
        columns={name: role for role, name in roles.items()}
    )
    numbered = np.array_equal(ids[first], [f"{k:.0f}" for k in position[first]])
    return _File(people, list(names), cells, kind, numbered)


def _together(files: Sequence[_File]) -> tuple[Table, list[str], Array]:
    """Measures are matched by meaning, and take the first file's names."""
    if len({file.score for file in files}) > 1:
        raise InputError("These files mix scores, changes or slopes. Give one kind.")
    names: dict[object, str] = {}
    for file in files:
        spelt = Counter(map(meaning, file.measures))
        for name in file.measures:
            names.setdefault(meaning(name) if spelt[meaning(name)] == 1 else (name,), name)
    position = {key: k for k, key in enumerate(names)}
    source = np.repeat(range(len(files)), [len(file.people) for file in files])
    cells = np.full((max(len(file.cells) for file in files), len(source), len(names)), np.nan)
    for k, file in enumerate(files):
        columns = [position.get((name,), position.get(meaning(name), 0)) for name in file.measures]
        cells[: len(file.cells), np.flatnonzero(source == k)[:, None], columns] = file.cells
    people = pd.concat([file.people for file in files], ignore_index=True)
    for role in {SEX, SITE} & set(people):
        # A file without the column may hold the same scans as a file with it.
        if (lacks := np.array([role not in file.people for file in files])[source]).any():
            ages = pd.to_numeric(people.get(AGE, people[ID]), errors="coerce").round()
            known = people[role].groupby([people[ID], ages], dropna=False).transform("first")
            people[role] = people[role].where(~lacks, known)
    sources = Labels(source, [f"scores {k + 1}" for k in range(len(files))])
    return Table(with_sources(people, sources)), list(names.values()), cells
