"""Join tables about the same people, whose IDs may only almost match."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import exact_labels, holds_numbers, identifiers, labels, numbers
from centile.data.dates import is_date
from centile.data.elapsed import Visits, find_elapsed
from centile.data.headers import FREESURFER_CORNER, ID, ROW_INDEX, VISIT, plain, usual_role
from centile.data.ids import ScanIds, among, bare, shared_keys
from centile.data.regions import is_brain_measure, region
from centile.data.roles import find_roles
from centile.data.sexes import decoded
from centile.data.table import Origin, Table, with_sources
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.notes import inform, muted, warn
from centile.terms.variables import AGE

MAX_CANDIDATES = 12
_FILE = "\0file"
"""Takes each row's source through a join, under a name that no column has."""
ROUNDING = 0.005
"""Two files agree on a number if they differ by less than this share, as in 1.34E+06."""


@dataclass
class Part:
    """A table on its way to being combined with others."""

    name: str
    frame: pd.DataFrame
    named_id: str | None = None
    named_visit: str | None = None
    _ids: dict[str, ScanIds] = field(default_factory=dict)

    @cached_property
    def table(self) -> Table:
        return Table(self.frame)

    @property
    def files(self) -> pd.Index:
        return pd.Index(self.table.sources.names).take(self.table.sources.codes)

    def _role(self, role: str, name: str | None) -> str | None:
        return (name and self.table.find(name)) or find_roles(self.table, {role: None}).get(role)

    @cached_property
    def id(self) -> str | None:
        return self._role(ID, self.named_id)

    @cached_property
    def visit(self) -> str | None:
        return self._role(VISIT, self.named_visit)

    @cached_property
    def has_brain_measures(self) -> bool:
        return any(region(n) and is_brain_measure(n) for n in self.table.names)

    @cached_property
    def id_candidates(self) -> list[str]:
        """Its own ID, and the other columns of text or whole numbers that could be one."""
        found = [self.id] if self.id else []
        if self.named_id and self.table.find(self.named_id):
            return found
        for name, dtype in self.frame.dtypes.items():
            role, numeric = usual_role(name), dtype.kind in "iuf"
            if name in found or role not in (ID, None) or region(name) or dtype.kind == "f":
                continue
            if len(found) < MAX_CANDIDATES and not (numeric and ROW_INDEX.fullmatch(name)):
                column = self.frame[name]
                if role or column.nunique() > column.count() / (1.1 if numeric else 3):
                    found.append(name)
        return found

    def is_labelled(self, column: str) -> bool:
        return column in (self.id, self.table.names[0]) or usual_role(column) == ID

    def ids(self, column: str) -> ScanIds:
        if column not in self._ids:
            self._ids[column] = ScanIds(identifiers(self.frame[column]), self.table.sources.codes)
        return self._ids[column]

    def visits(self, column: str) -> pd.Series | None:
        """From a visit column, or from IDs such as sub-01_ses-2."""
        visits = identifiers(self.frame[self.visit]) if self.visit else self.ids(column).visit
        known = self.visit or (visits != "").any()
        return bare(visits.str.strip().str.lower(), "ses") if known else None


@dataclass(frozen=True)
class Link:
    """The columns that two parts share people by."""

    left: str
    right: str
    share: float
    """Of the smaller part's people."""


def find_link(left: Part, right: Part) -> Link | None:
    others = [name for part in (left, right) for name in part.id_candidates if name != part.id]
    choices = []
    for a in left.id_candidates:
        for b in right.id_candidates:
            labelled = left.is_labelled(a) + right.is_labelled(b)
            if not labelled:
                continue
            keys = shared_keys(left.ids(a), right.ids(b))
            ours, theirs = (pd.Index(side.unique()).drop("", errors="ignore") for side in keys)
            shared = len(ours.intersection(theirs))
            link = Link(a, b, shared / max(min(len(ours), len(theirs)), 1))
            both_ids = a == left.id and b == right.id
            alike = plain(a) == plain(b) and (both_ids or usual_role(a) == ID)
            rivals = [name for name in others if not alike or usual_role(name) == ID]
            if shared and both_ids and (alike or link.share == 1) and not rivals:
                return link
            if link.share > 0.5 or (shared and both_ids):
                choices.append(((alike and (both_ids or link.share > 0.9), shared, labelled), link))
    choices.sort(key=lambda option: option[0], reverse=True)
    if not choices:
        return None
    (alike, shared, _), best = choices[0]

    def usual(link: Link) -> int:
        return [usual_role(link.left), usual_role(link.right)].count(ID)

    for rank, other in choices[1:]:
        as_good = rank[0] == alike and rank[1] >= 0.9 * shared and usual(other) >= usual(best)
        if as_good and _differ(left, right, best, other):
            raise InputError(
                f"{left.name} and {right.name} match equally well on '{best.left}' with "
                f"'{best.right}', and on '{other.left}' with '{other.right}'. "
                + how("Name the ID column with --id (id= in Python).", "id")
            )
    return best


def _differ(left: Part, right: Part, *links: Link) -> bool:
    """Whether two links would give any row of the left a different match."""
    matches = []
    for link in links:
        ours, theirs = shared_keys(left.ids(link.left), right.ids(link.right))
        matches.append((ours.to_numpy(), theirs.to_numpy()))
    (ours, theirs), (other_ours, other_theirs) = matches
    first = pd.Series(other_theirs, theirs).groupby(level=0).first().reindex(ours).to_numpy()
    both = ~pd.isna(first) & (ours != "") & (first != "") & (other_ours != "")
    return bool(np.any(first[both] != other_ours[both]))


def row_keys(left: Part, right: Part, link: Link) -> tuple[pd.Series, pd.Series, bool]:
    """What to match rows on, and whether that includes the visit."""
    a, b = left.ids(link.left), right.ids(link.right)
    ours, theirs = shared_keys(a, b)
    visits = left.visits(link.left), right.visits(link.right)
    if by_visit := visits[0] is not None and visits[1] is not None:
        ours, theirs = _extended(ours, visits[0]), _extended(theirs, visits[1])
    if a.compound and b.compound:
        # Runs tell a visit's scans apart only where both files name them.
        named = ours[a.run != ""][among(ours[a.run != ""], theirs[b.run != ""])]
        ours, theirs = (
            keys.mask(among(keys, named), _extended(keys, bare(ids.run, "run")))
            for keys, ids in ((ours, a), (theirs, b))
        )
    return ours, theirs, by_visit


def _extended(keys: pd.Series, more: pd.Series) -> pd.Series:
    return (keys + "\t" + more).where(keys != "", "")


def join_all(parts: Sequence[Part]) -> pd.DataFrame:
    """Every scan keeps a row. People who are only in a file of demographics are named and left."""
    scans = [part for part in parts if part.has_brain_measures]
    ageless = [part for part in parts if not part.table.usual_columns(AGE)]
    scans = scans or (ageless if len(ageless) < len(parts) else []) or list(parts)
    if not any(part.has_brain_measures for part in parts) and any(part.visit for part in parts):
        scans = [part for part in scans if part.visit] or [part for part in parts if part.visit]
    # Files by visit come last, so that their values replace those given once for each person.
    others = sorted(
        (p for p in parts if not any(p is s for s in scans)), key=lambda p: bool(p.visit)
    )
    joined, waiting = scans[0], [(part, True) for part in scans[1:]] + [(p, False) for p in others]
    while waiting:
        links = ((k, find_link(joined, part)) for k, (part, _) in enumerate(waiting))
        position, link = next(((k, link) for k, link in links if link), (0, None))
        part, of_scans = waiting.pop(position)
        if link is None:
            raise InputError(
                f"{part.name} shares neither people nor most of its columns with {joined.name}. "
                f"Their IDs look like {_examples(part)} and {_examples(joined)}. Make the IDs "
                "agree, or name their column" + how(" with --id (id= in Python).", "id", plain=".")
            )
        joined = _join(joined, part, link, of_scans)
    for message in dict.fromkeys(message for message, _ in joined.table.origin.conflicts.values()):
        warn("conflict", f"{message} Until then, those cells are blank and those columns unusable.")
    return joined.frame


def _examples(part: Part) -> str:
    if part.id is None or not len(part.frame):
        return f"nothing ({part.name} has no {'ID column' if len(part.frame) else 'rows'})"
    ids = part.frame[part.id].dropna()
    return f"'{ids.iloc[0]}'" if len(ids) else f"nothing ('{part.id}' is empty)"


def disagreements(ours: pd.Series, theirs: pd.Series) -> Array:
    """Where both have a value, and they differ."""
    if holds_numbers(ours) and holds_numbers(theirs):
        a, b = numbers(ours), numbers(theirs)
        return np.abs(a - b) > ROUNDING * np.maximum(np.abs(a), np.abs(b))
    both = decoded(labels(pd.concat([ours.astype(object), theirs.astype(object)])), {}).codes
    a, b = both[: len(ours)], both[len(ours) :]
    return (a != b) & (a >= 0) & (b >= 0)


def _join(left: Part, right: Part, link: Link, of_scans: bool) -> Part:
    ours, theirs, by_visit = row_keys(left, right, link)
    once, right = ([], right) if of_scans else _dated(right, link.right, by_visit)
    origin = Origin.of(left.frame)
    origin.conflicts |= right.table.origin.conflicts
    # Several scans may share one row of demographics. Any other repeat leaves a match in doubt.
    a, b = left.frame.assign(**{_FILE: left.files}), right.frame.assign(**{_FILE: right.files})
    a_doubts: dict[str, list[str]] = {}
    if of_scans:
        a, ours, a_doubts = _one_row_each(a, ours, theirs, link.left)
    b, theirs, b_doubts = _one_row_each(b, theirs, ours, link.right)
    findable = theirs[among(theirs, ours)]
    match = np.append(findable.index, -1)[pd.Index(findable).get_indexer(ours)]
    unmatched = np.setdiff1d(np.arange(len(b)), findable.index)
    if by_visit and not len(findable):
        raise InputError(
            f"{left.name} and {right.name} share people but no visit. Give visits the same names."
        )
    _note_unmatched(left.name, a[link.left][match < 0], right.name, kept=True)
    _note_unmatched(right.name, b[link.right].iloc[unmatched], left.name, kept=of_scans)

    extra = unmatched if of_scans else unmatched[:0]
    b = b.reindex(np.append(match, extra)).reset_index(drop=True)
    a = a.reindex(range(len(b)))
    ids = identifiers(a[link.left]).where(a.index < len(match), identifiers(b[link.right]))
    # Each row is from the side that was stacked from more files.
    first, second = (
        (b, a) if len(right.table.sources.names) > len(left.table.sources.names) else (a, b)
    )
    files = exact_labels(first[_FILE].fillna(second[_FILE]))
    a, b = a.drop(columns=[link.left, _FILE]), b.drop(columns=[link.right, _FILE])
    for part, doubts in ((left, a_doubts), (right, b_doubts)):
        for column, keys in doubts.items():
            people = ids[: len(ours)][ours.isin(keys)].unique().tolist()
            origin.conflicts[column] = (
                f"{part.name} has rows that differ for {listing(people)}, so it is unclear "
                "which goes with the other files. Keep one each, or give each file a visit column.",
                people,
            )

    twins = {name: twin for name in b if (twin := _twin(left, right, name)) and twin in a}
    for name, twin in twins.items():
        if twin == left.visit:
            a[twin] = a[twin].where(a[twin].notna(), b[name])
            continue
        differs = disagreements(a[twin], b[name])
        replaces = by_visit and not of_scans and twin in origin.about_people
        first, second = (b[name], a[twin]) if replaces else (a[twin], b[name])
        if not replaces and second.nunique() > first.nunique() and second.dtype == first.dtype:
            first, second = second, first
        a[twin] = first.where(first.notna(), second)
        if name in origin.conflicts:
            origin.conflicts[twin] = origin.conflicts.pop(name)
        if differs.any() and not replaces:
            a[twin], people = a[twin].mask(differs), ids[differs].tolist()
            origin.conflicts[twin] = (
                f"{left.name} and {right.name} disagree on '{name}' for {listing(people)}. "
                "Correct it, or remove the column from one file.",
                people,
            )
    b = b.drop(columns=list(twins))
    b = b.rename(columns={name: f"{name} ({right.name})" for name in b if name in a})
    if not of_scans:
        origin.about_people += [name for name in b if not is_brain_measure(name)]
        origin.once_a_person += [name for name in once if name in b]
    named = [n for n in (link.left, link.right) if plain(n) == plain(right.named_id or "")]
    usual = named or [n for n in (link.left, link.right) if usual_role(n) == ID]
    usual = [name for name in usual if name not in (*a, *b)]
    header = next(
        (name for name in usual if name != ID and not FREESURFER_CORNER.fullmatch(name)), ID
    )
    a, b = (frame.rename(columns={header: f"{header} (other)"}) for frame in (a, b))
    inform(
        "joined",
        f"Joined {right.name} on '{link.right}'{' and the visit' if by_visit else ''}: "
        f"{np.count_nonzero(match >= 0):,} of {len(match):,} rows matched.",
    )
    frame = origin.attached_to(pd.concat([ids.rename(header), a, b], axis=1))
    return Part(left.name, with_sources(frame, files), header, left.visit or right.visit)


def _dated(part: Part, column: str, by_visit: bool) -> tuple[list[str], Part]:
    """Its age column, if that is of the first visit; and the part, with the time since then.

    A first visit with no scan is about to be left out, and its date would go with it.
    """
    table, ids = part.table, part.ids(column)
    if (
        not (header := next(iter(table.unambiguous(table.usual_columns(AGE))), None))
        or not by_visit
    ):
        return [header] if header else [], part
    named = labels(cast(pd.Series, part.visits(column)))
    ages, person = numbers(table.whole(header)), pd.factorize(ids.person)[0]
    if not (visits := Visits(ages, person, named, np.zeros(len(ages), dtype=bool))).same:
        return [], part
    with muted(), suppress(InputError):
        if (found := find_elapsed(table, visits)) and is_date(found[0]):
            frame = table.changed(pd.DataFrame({"years_since_baseline": found[1]})).frame()
            part = Part(part.name, frame, part.named_id, part.named_visit)
    return [header], part


def _twin(left: Part, right: Part, name: str) -> str | None:
    """The column of `left` that says the same thing."""
    if name == right.visit:
        return left.visit
    return None if ROW_INDEX.fullmatch(name) else left.table.find(name)


def _one_row_each(
    frame: pd.DataFrame, keys: pd.Series, wanted: pd.Series, id_column: str
) -> tuple[pd.DataFrame, pd.Series, dict[str, list[str]]]:
    """Merge the rows of each repeated key that the other file has, blanking what they differ in."""
    repeated = keys.duplicated(keep=False) & among(keys, wanted)
    if not repeated.any():
        return frame, keys, {}
    groups = frame[repeated].groupby(keys[repeated], sort=False)
    differs, merged = groups.nunique() > 1, groups.first()
    differs[[id_column, _FILE]] = False
    again = repeated & keys.duplicated()
    merged = merged.mask(differs).set_axis(frame.index[repeated & ~again])
    frame = pd.concat([frame[~repeated], merged]).sort_index().reset_index(drop=True)
    doubts = {
        name: differs.index[differs[name]].tolist() for name in differs.columns[differs.any()]
    }
    return frame, keys[~again].reset_index(drop=True), doubts


def _note_unmatched(name: str, ids: pd.Series, other: str, kept: bool) -> None:
    if len(ids):
        warn(
            "unmatched",
            f"{counted(len(ids), 'row')} of {name} had no match in {other}"
            f"{'' if kept else ' (left out)'}: {listing(ids.fillna('no ID').unique())}.",
        )
