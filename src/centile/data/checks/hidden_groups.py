"""Find a column that is not used, and yet splits the reference into groups that clearly differ."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from centile.arrays import Array
from centile.data.cells import Labels, labels, numbers
from centile.data.checks.residuals import MAX_CODES, MAX_LEVELS, Residuals
from centile.data.headers import says
from centile.errors import listing, with_counts
from centile.messages import how
from centile.notes import warn

MIN_PEOPLE, MIN_SHARE = 11, 0.05
"""In a group. Fewer are a handful, which the fit's own rule for gross errors deals with."""
MIN_SHARE_FAILED = 0.15
"""Of a quality rating, in which some failures are to be expected."""
BROAD, FOCAL, NOTABLE = 0.6, 2.0, 1.0
"""In SDs: the difference that stops a fit if it is in a quarter of the measures, or in any one; and
that which is only named."""
_QUALITY = re.compile(r"\b(qc|qa|quality|rater|fail\w*|artefacts?|artifacts?|motion)\b")
FALSE_ALARMS = 0.002
MAX_COLUMNS = 300
MOST_DIAGNOSES = 4
"""A measure with more values is a short scale, which may well go with the other measures."""
FILES = "\0files"


def hidden_groups(residuals: Residuals) -> Iterator[str]:
    if len(residuals.whole) < 2 * MIN_PEOPLE or not (unused := dict(_unused(residuals))):
        return
    people, levels = len(residuals.dataset), []
    for name, cells in unused.items():
        sizes = np.bincount(cells.codes + 1)  # Blank cells are a group too.
        rating = any(says(_QUALITY, text) for text in (name, *cells.names))
        least = max(MIN_PEOPLE, (MIN_SHARE_FAILED if rating else MIN_SHARE) * people)
        large = np.flatnonzero(np.minimum(sizes, people - sizes) >= least)
        if len(large) == 2 == np.count_nonzero(sizes):
            large = large[[sizes[large].argmin()]]
        levels += [(name, code) for code in large - 1]
    if not levels or not residuals.measures:
        return
    members = np.array([unused[name].codes == code for name, code in levels]).T
    shift, t, df = _differences(residuals, members)

    tested = np.count_nonzero(~np.isnan(t), axis=1)
    chance, large = FALSE_ALARMS / 2 / len(levels), np.abs(shift)
    broad = (large >= BROAD) & (-stdtrit(df, chance / np.clip(tested, 1, 4)) <= np.abs(t).T).T
    focal = (large >= NOTABLE) & (-stdtrit(df, chance / np.maximum(tested, 1)) <= np.abs(t).T).T
    stops = (broad.sum(axis=1) >= np.maximum(tested / 4, 1)) | (focal & (large >= FOCAL)).any(
        axis=1
    )
    told = set()
    for k in np.lexsort((-np.nansum(t**2, axis=1), ~stops)):
        name, code = levels[k]
        if name not in told and (stops[k] or focal[k].any()):
            told.add(name)
            order = np.argsort(-np.where(broad[k] | focal[k], large[k], 0))[
                : np.sum(broad[k] | focal[k])
            ]
            measures = [residuals.measures[j] for j in order]
            message = _message(name, unused[name], code, shift[k, order[0]], measures)
            if stops[k]:
                yield message
            else:
                warn("hidden_group", message)


def _unused(residuals: Residuals) -> Iterator[tuple[str, Labels]]:
    whole = residuals.whole
    known = {*whole.roles.values(), *whole.filters, *(column.header for column in whole.covariates)}
    names = [name for name in [*whole.carried, *residuals.coded] if name not in known]
    for name in names[:MAX_COLUMNS]:
        dataset = residuals.dataset
        typed = name in dataset.carried
        column = (
            dataset.carried[name] if typed else pd.Series(dataset.of_measures([name]).block()[:, 0])
        )
        count = column.nunique()
        if not typed and count > MOST_DIAGNOSES and not says(_QUALITY, name):
            continue
        if 0 < count <= MAX_LEVELS and (count <= MAX_CODES or not np.nansum(numbers(column) % 1)):
            yield name, labels(column)
    if whole.subjects.site is None and whole.subjects.files.names[1:]:
        yield FILES, residuals.dataset.source


@np.errstate(all="ignore")
def _differences(residuals: Residuals, members: Array) -> tuple[Array, Array, Array]:
    """(groups, measures): each group's difference from the rest in SDs, and its t; and their df."""
    site = residuals.dataset.site
    adjustment = residuals.adjusted(
        site.codes + 1 if site else np.zeros(len(members), dtype=np.intp)
    )
    z, x = adjustment.z(residuals.values), adjustment.left_of(members.astype(float))
    present, z = ~np.isnan(z), np.nan_to_num(z)
    information, n = (x * x).T @ present, present.sum(axis=0) - adjustment.spent - 1
    slope = x.T @ z / information
    noise = (np.sum(z * z, axis=0) - slope**2 * information) / n
    # The sandwich estimate, for a group that also varies more than the rest.
    scatter = (x * x).T @ (z * z) - 2 * slope * ((x**3).T @ z) + slope**2 * ((x**4).T @ present)
    error = np.sqrt(np.maximum(noise / information, scatter / information**2))
    # A group that is all but a site, or a sex, has been allowed for already.
    least = np.maximum(MIN_PEOPLE, MIN_SHARE * n)
    slope[(information < least / 2) | (n < MIN_PEOPLE)] = np.nan
    return slope / np.sqrt(noise), slope / error, np.array(max(len(z) - adjustment.spent, 2))


def _message(name: str, cells: Labels, code: int, shift: float, measures: list[str]) -> str:
    sizes, level = np.bincount(cells.codes + 1), np.array(["blank", *cells.names])
    groups = with_counts(level[np.flatnonzero(sizes)], sizes[sizes > 0], 12)
    finding = (
        f"groups that clearly differ: {groups}. {level[code + 1]} is up to {abs(shift):.1f} SD "
        f"{'lower' if shift < 0 else 'higher'} than the rest, in {listing(measures, 3)}."
    )
    if name == FILES:
        return f"The files are {finding} " + how(
            "If they are from different scanners, give each a site with "
            "`centile collect --set site=NAME`. If some hold patients, leave those out. To pool "
            "them as they are, use --set site=all.",
            "set",
            plain="If they are from different scanners, give each file a column called site. If "
            "some hold patients, leave those out. Or say that everyone is from one site.",
            choices=["all"],
        )
    return f"The column '{name}' is not used, but splits the people into {finding} " + how(
        "If it is a "
        f"diagnosis, choose the controls with --where '{name}=VALUE'. If it is a scanner or a sex, "
        f"name it with --site or --sex. To adjust for it use --covariates, and to go on without it "
        f"use --ignore '{name}' (where=, site=, sex=, covariates= and ignore= in Python).",
        "where",
        "site",
        "sex",
        "covariates",
        "ignore",
        plain="If it is a diagnosis, take only the healthy group. If it is a scanner or a sex, "
        "choose it as that. Otherwise allow for it, or ignore it.",
        columns=[name],
    )
