"""Put tables with the same columns under one another."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array, correlation
from centile.data.cells import exact_labels, identifiers, labels, numbers
from centile.data.headers import DIAGNOSIS, ID, VISIT, age_unit_in, meaning
from centile.data.ids import ScanIds
from centile.data.regions import ICV, is_brain_measure
from centile.data.roles import find_roles, set_aside
from centile.data.sexes import decoded
from centile.data.table import Origin, with_sources
from centile.errors import InputError, counted, listing
from centile.io.joining import Link, Part, disagreements, find_link, row_keys
from centile.messages import how
from centile.notes import inform, warn
from centile.terms.variables import AGE, SEX, SITE

MIN_RESPELT = 10


def _columns(part: Part, by_header: bool = False) -> dict[Hashable, str]:
    """Each column under what it means: its role, its region, or its name."""
    table = part.table
    found = find_roles(table, dict.fromkeys((AGE, SEX, SITE, DIAGNOSIS)))
    roles = found | {ID: part.id, VISIT: part.visit}
    meanings: dict[str, Hashable] = {name: (role,) for role, name in roles.items() if name}
    if age := roles.get(AGE):
        meanings[age] = AGE, age_unit_in(age)
    # A cohort that was cut down to one of its own codes says nothing of another cohort's.
    if by_header and (header := roles.get(DIAGNOSIS)):
        groups = labels(table.whole(header)).names
        meanings |= {header: meaning(header)} if len(groups) == 1 and groups[0].isdecimal() else {}
    columns: dict[Hashable, str] = {}
    for name in table.names:
        if name in meanings or not table.is_placeholder(name) or table.find(name) == name:
            key = meanings.get(name, meaning(name))
            columns[(key, name) if key in columns else key] = name
    return columns


def stack_alike(parts: Sequence[Part]) -> list[Part]:
    """Stack the parts that have mostly the same columns, and are not just more about one group."""
    by_header: dict[tuple[str, ...], list[Part]] = {}
    for part in parts:
        by_header.setdefault(tuple(part.table.names), []).append(part)
    groups: list[Part] = []
    for part in map(_stacked, by_header.values()):
        home = next((k for k, group in enumerate(groups) if _belong_together(group, part)), None)
        if home is None:
            groups.append(part)
        else:
            groups[home] = _stacked([groups[home], part])
    for files in (group.table.sources.names for group in groups):
        if files[1:]:
            inform("stacked", f"Stacked {listing(files)}.")
    return [_without_repeats(group) for group in groups]


def _belong_together(a: Part, b: Part) -> bool:
    ours, theirs = _columns(a), _columns(b)
    shared = (ours.keys() & theirs.keys()) - {(ID,), (VISIT,)}
    sizes = [len(columns.keys() - {(ID,), (VISIT,)}) for columns in (ours, theirs)]
    # Each of two cohorts has its own ages, and they have a measure in common.
    aged = all(any(isinstance(key, tuple) and key[0] == AGE for key in c) for c in (ours, theirs))
    measures = (key for key in shared if key != ICV and ours[key] not in a.table.evidence)
    cohorts = aged and any(
        a.table.holds_numbers(ours[key])
        and (is_brain_measure(ours[key]) or not (a.has_brain_measures or b.has_brain_measures))
        for key in measures
    )
    if len(shared) <= min(sizes) / 2 and not cohorts:
        return False
    if cohorts and (SITE,) in shared:
        sites = [
            {*map(str.casefold, labels(p.frame[c[SITE,]]).names)}
            for p, c in ((a, ours), (b, theirs))
        ]
        if not sites[0] & sites[1]:
            return True
    link = find_link(a, b)
    if link is None or link.share <= 0.5:
        return True
    rows, others = _matched(a, b, link)

    def differ(key: Hashable) -> Array:
        return disagreements(a.frame[ours[key]][rows], b.frame[theirs[key]][others])

    # Cohorts often number their people alike, and then the sexes agree only by chance.
    if cohorts and (SEX,) in shared and differ((SEX,)).sum() > max(2, len(rows) / 4):
        return True
    one_has_visits = (a.visits(link.left) is None) != (b.visits(link.right) is None)
    if one_has_visits or len(shared) <= max(sizes) / 2:
        return False
    # The same people again: another visit if the values differ, or else more columns about them.
    if not len(rows) or len(shared) == max(sizes):
        return True
    return bool(sum(differ(key).mean() > 0.5 for key in shared) > len(shared) / 3)


def _matched(a: Part, b: Part, link: Link) -> tuple[pd.Index, pd.Index]:
    left, right = (keys.drop_duplicates() for keys in row_keys(a, b, link)[:2])
    match = pd.Index(right).get_indexer(left)
    return left.index[match >= 0], right.index[match[match >= 0]]


def _stacked(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    names: dict[Hashable, str] = {}
    frames, origin = [], Origin()
    with_roles = {name for part in parts for name in part.table.evidence}
    for part in parts:
        # An empty column has no role, but it is no rival to another file's of the same name.
        empty = {n for n in set_aside(part.table) if part.table.whole(n).isna().all()} & with_roles
        columns = {k: n for k, n in _columns(part, by_header=True).items() if n not in empty}
        for key, name in columns.items():
            if key not in names:
                names[key] = name if name not in names.values() else f"{name} ({part.name})"
        renamed = {name: names[key] for key, name in columns.items()}
        frame = part.frame[list(renamed)].set_axis(list(renamed.values()), axis=1)
        if part.id:
            frame[names[ID,]] = identifiers(frame[names[ID,]])
        frames.append(frame)
        conflicts = part.table.origin.conflicts
        origin.conflicts |= {renamed.get(name, name): why for name, why in conflicts.items()}
    ages = [name for key, name in names.items() if isinstance(key, tuple) and key[0] == AGE]
    if len(ages) > 1:
        raise InputError(
            f"The files give ages in different units ({listing(ages)}). "
            + how("Pass each through `centile collect`.", plain="Give them all in years.")
        )
    if (SEX,) in names:
        _refuse_mixed_codes(parts, frames, names[SEX,])
    stacked = origin.attached_to(
        pd.concat([f for f in frames if len(f)] or frames, ignore_index=True)
    )
    files = exact_labels(pd.concat([part.files.to_series() for part in parts]))
    name = (
        f"{files.names[0]} and {counted(len(files.names) - 1, 'file')} like it"
        if files.names
        else parts[0].name
    )
    whole = Part(name, with_sources(stacked, files), names.get((ID,)), names.get((VISIT,)))
    if whole.id and ages:
        stacked[whole.id] = _respelt(whole.ids(whole.id), numbers(stacked[ages[0]]))
    return Part(name, stacked, whole.id, whole.visit)


def _respelt(ids: ScanIds, ages: Array) -> pd.Series:
    """sub-01 in one file and 1 in another may be one person, or each file's first. Ages tell."""
    keys = ids.person_keys.exact_where(ids.person_keys.unclear)
    first = pd.DataFrame({ID: ids.person, AGE: ages}).groupby(keys).transform("first")
    if not len(rows := np.flatnonzero(first[ID] != ids.person)):
        return ids.typed
    example = f"IDs such as {first[ID][rows[0]]} and {ids.person[rows[0]]} are taken as"
    if len(rows) < MIN_RESPELT or not correlation(ages[rows], first[AGE].to_numpy()[rows]) > 0.9:
        warn("subjects", f"{example} two people. If they are one, spell them alike.")
        return ids.typed
    inform("subjects", f"{example} one person, since their ages go together.")
    spelt = map(str.replace, ids.typed, ids.person, first[ID], [1] * len(keys), strict=True)
    return pd.Series(spelt, dtype=ids.typed.dtype)


def _refuse_mixed_codes(parts: Sequence[Part], frames: Sequence[pd.DataFrame], sex: str) -> None:
    """A 1 is a man in both 0/1 and 1/2, or in neither. Nothing in the files says which."""
    codings = {
        tuple(decoded(labels(frame[sex]), {}).names): part.name
        for part, frame in zip(parts, frames, strict=True)
        if sex in frame
    }
    numbers = {code for coding in codings for code in coding if code.isdecimal()}
    if {"0", "2"} <= numbers and not any({"0", "2"} <= set(coding) for coding in codings):
        described = listing(f"{'/'.join(coding)} in {name}" for coding, name in codings.items())
        raise InputError(
            f"The files code sex differently: {described}. Put each into words"
            + how(" with `centile collect --sex-codes`.", plain=", such as F and M.")
        )


def _without_repeats(part: Part) -> Part:
    if part.id is None:
        return part
    frame = part.frame
    suspects = frame[frame[part.id].duplicated(keep=False) & frame[part.id].notna()]
    repeats = suspects.index[suspects.duplicated()] if len(suspects) else []
    if not len(repeats):
        return part
    warn(
        "repeated",
        f"{part.name}: {counted(len(repeats), 'row')} repeated exactly, and kept once: "
        f"{listing(frame[part.id][repeats])}.",
    )
    kept = np.flatnonzero(~frame.index.isin(repeats))
    frame = with_sources(frame.iloc[kept].reset_index(drop=True), part.table.sources.take(kept))
    return Part(part.name, frame, part.id, part.visit)
