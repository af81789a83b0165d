"""Compare the files and the sites of a reference, since each cohort has its own conventions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.special import ndtr, stdtrit

from centile.arrays import (
    IQR_IN_SDS,
    QUARTILES,
    Array,
    column_quantiles,
    spaced,
    split_by,
    zero_filled,
)
from centile.data.ages import NOT_YEARS
from centile.data.cells import Labels, missing
from centile.data.checks.residuals import Residuals
from centile.data.dataset import Dataset
from centile.data.selection import role_columns
from centile.errors import listing
from centile.messages import NO_GUARDS, how
from centile.parallel import slices
from centile.terms.groups import Groups
from centile.terms.variables import SEX

MIN_PEOPLE, SAMPLE = 3, 25
MOST_SUSPECTS = 5
MEASURES_BESIDE_HEAD_SIZE = 25
LEAST_RATIO, FAR = 2.0, 5.0
"""Another meaning is this many times the others' values, and this many of their SDs away."""
UNIT_RATIO = 30
"""Beyond this, no difference in age explains it."""
GROWN = 16
LARGEST_COUNT = 300
"""Small whole numbers, such as holes in a surface, do differ several times over between sites."""


def _parts(dataset: Dataset) -> Iterator[tuple[str, Labels]]:
    for noun, cells in (("the file", dataset.source), ("the site", dataset.site)):
        if cells and np.count_nonzero(cells.counts()) > 1:
            yield noun, cells


def _named(noun: str, names: Iterable[str]) -> str:
    names = list(names)
    return f"{noun}{'s' * (len(names) > 1)} {listing(names)}"


def lacking_roles(dataset: Dataset) -> Iterator[str]:
    """A whole cohort must not drop out for want of one column."""
    files = dataset.source
    for role, column in role_columns(dataset.roles).items() if files.names[1:] else ():
        known = np.bincount(files.codes, ~missing(dataset.covariates[column]), len(files.names))
        lacking = np.flatnonzero((known == 0) & (files.counts() >= 2 * MIN_PEOPLE))
        if len(lacking) and known.any() and not dataset.undated:
            yield (
                f"Nobody in {listing(files.names[k] for k in lacking)} has a {role}, so they "
                "could not be fitted with the others. "
                + how(
                    "Add it, as with `centile collect --set "
                    f"{role}=...`, or leave them out with --where '{column.header}!='.",
                    "where",
                    plain="Add it to the files, or leave them out.",
                    choices=[f"{column.header}!="],
                )
            )


def other_units(dataset: Dataset) -> Iterator[str]:
    for noun, cells in _parts(dataset):
        members = {
            cells.names[code]: rows
            for rows in split_by(np.argsort(cells.codes, kind="stable"), cells.codes)
            if len(rows) >= MIN_PEOPLE and (code := cells.codes[rows[0]]) >= 0
        }
        if len(members) < 2:
            continue
        rows = np.array([np.resize(spaced(each, SAMPLE), SAMPLE) for each in members.values()])
        ages = _quartiles(dataset.ages[rows].T)[:, 1]
        if np.any(ages > NOT_YEARS) and np.any(ages < 100):
            yield (
                f"The ages at {_named(noun, compress(members, ages > NOT_YEARS))} are not in "
                "years, and the others' are. "
                + how(
                    "Convert them with `centile collect --age-unit`. ",
                    plain="Change them to years in your file.",
                )
                + NO_GUARDS
            )
        names, sizes, found = (
            list(members),
            np.array([*map(len, members.values())]),
            defaultdict(list),
        )
        for headers, y in _numbers(dataset, rows.ravel()):
            for part, k, ratio in _far_apart(y.reshape(*rows.shape, -1), sizes, dataset.ages[rows]):
                found[names[part]].append(f"{headers[k]} ({ratio:.2g} times)")
        if found:
            each = [f"at {noun} {name}, {listing(odd, 10)}" for name, odd in found.items()]
            more = f"; and at {len(each) - 4:,} more" * (len(each) > 4)
            yield (
                f"Some values are far from the others': {'; '.join(each[:4])}{more}. They seem to "
                "be in another unit, or to mean something else. Convert them, or go without them"
                + how(
                    " by --measures or --ignore. ",
                    "ignore",
                    plain=".",
                    columns=dict.fromkeys(
                        name.rpartition(" (")[0] for odd in found.values() for name in odd
                    ),
                )
                + NO_GUARDS
            )


def _numbers(dataset: Dataset, rows: Array) -> Iterator[tuple[Sequence[str], Array]]:
    """The covariates and the measures, a block at a time."""
    for column in dataset.covariates:
        if column.kind == "number":
            yield [column.header], dataset.numbers(column)[rows, None]
    for block in slices(len(dataset.measures), max(2_000_000 // len(rows), 1)):
        yield dataset.measures[block], dataset.block(block, rows)


def _quartiles(y: Array) -> Array:
    """(columns, 3)"""
    return column_quantiles(y, QUARTILES)


@np.errstate(all="ignore")
def _far_apart(y: Array, sizes: Array, ages: Array) -> list[tuple[int, int, float]]:
    """The part, the column and the ratio, from values that are (parts, sample, columns)."""
    logs, found = np.log(np.where(y > 0, y, np.nan)), []
    lower, median, upper = _quartiles(logs.swapaxes(0, 1).reshape(SAMPLE, -1)).T.reshape(
        3, len(y), -1
    )
    median[np.mean(np.isnan(logs), axis=1) > 0.5] = np.nan
    # The usual part is the one that holds the median person.
    order, columns = np.argsort(median, axis=0), range(y.shape[2])
    people = np.cumsum(sizes[order] * ~np.isnan(np.sort(median, axis=0)), axis=0)
    gap = median - median[order[np.argmax(people >= people[-1] / 2, axis=0), columns], columns]
    sd = np.fmax(upper - lower, _quartiles(upper - lower)[:, 1]) / IQR_IN_SDS
    gap[~(sd > 0)] = 0  # A measure that varies only between sites has a status of its own.
    for part, k in np.argwhere(np.abs(gap) > np.fmax(np.log(LEAST_RATIO), FAR * sd)).tolist():
        # Infants are not in other units than adults, so people of much the same age are compared.
        others = np.abs(gap[:, k]) < abs(gap[part, k]) / 2
        ours, theirs = ages[part, :, None], ages[others].ravel()
        pairs = logs[part, :, k, None] - logs[others, :, k].ravel()
        pairs = pairs[(np.abs(ours - theirs) <= 0.15 * ours) & ~np.isnan(pairs)]
        grown = np.fmin.reduce(np.append(ours, theirs)) >= GROWN
        unexplained = abs(np.median(pairs)) > np.log(LEAST_RATIO) if len(pairs) else grown
        counts = np.nanmedian(y[..., k]) < LARGEST_COUNT and not np.nansum(y[..., k] % 1)
        if (unexplained and not counts) or abs(gap[part, k]) > np.log(UNIT_RATIO):
            found.append((part, k, float(np.exp(gap[part, k]))))
    return found


def opposite_sex_codes(residuals: Residuals) -> Iterator[str]:
    whole = residuals.whole
    if not (whole.sex and whole.sex.names[1:] and any(_parts(whole)) and residuals.measures):
        return
    for noun, cells in _parts(residuals.dataset):
        if odd := list(compress(cells.names, _reversed(residuals, cells))):
            rest = "one another" if len(odd) == np.count_nonzero(cells.counts()) else "the others"
            yield (
                f"At {_named(noun, odd)}, the sexes differ in the opposite way from {rest}, so "
                f"the codes in '{whole.roles.get(SEX, SEX)}' seem to be reversed. Put each "
                "cohort's into words"
                + how(
                    ", as with `centile collect --sex-codes 0=F,1=M`. ",
                    plain=" in your file, such as F and M.",
                )
                + NO_GUARDS
            )
            return  # The sites of a file that is reversed would only say the same.


@np.errstate(all="ignore")
def _reversed(residuals: Residuals, cells: Labels) -> Array:
    """For each part, whether its difference between the sexes opposes that in all the others."""
    dataset, part = residuals.dataset, cells.codes + 1
    if not dataset.sex or len(dataset.sex.names) < 2:
        return np.zeros(0, dtype=bool)
    sexes = dataset.sex.codes[:, None] == np.argsort(-dataset.sex.counts(), kind="stable")[:2]
    places = part * (len((dataset.site or cells).names) + 1) + (dataset.site or cells).codes
    adjustment = residuals.adjusted(np.unique(places, return_inverse=True)[1], with_sex=False)
    # The sexes differ most in head size, so few measures are needed beside it.
    every = 1 + len(residuals.measures) // MEASURES_BESIDE_HEAD_SIZE if residuals.head_sizes else 1
    values = np.column_stack([residuals.values[:, ::every], *residuals.head_sizes.values()])
    z, parts = adjustment.z(values), Groups(part, len(cells.names) + 1)
    x = adjustment.left_of(np.where(sexes.any(axis=1), sexes[:, 1], np.nan)[:, None])
    present, z = ~np.isnan(z), zero_filled(z)

    def expected(x: Array) -> Array:
        """Each person's z, as the other parts' difference between the sexes would have it."""
        products, weights = parts.sums(x * z), parts.sums(x * x * present)
        others = weights.sum(axis=0) - weights
        effect = (products.sum(axis=0) - products) / others
        # Only a difference that they clearly show says which way is right.
        return np.where((others > 1) & (effect**2 * others > 9), effect, 0)[part] * x * present

    def opposed(x: Array) -> Array:
        shift = expected(x)
        along, size = np.vecdot(shift, z), np.vecdot(shift, shift)
        total = parts.sums(size)
        slope = parts.sums(along) / total  # It is 1 if they agree, and -1 if they are reversed.
        scatter = parts.sums((along - np.nan_to_num(slope)[part] * size) ** 2)
        # With few of one sex, a part's own scatter may be small by chance.
        error = np.sqrt(np.maximum(scatter, max(scatter.sum() / total.sum(), 1) * total)) / total
        fewer = parts.sums(sexes * (size[:, None] > 0) * 1.0).min(axis=1)
        backwards, unlike = stdtrit(2 * fewer - 2, ndtr(np.array([[3], [4.5]]))) * error
        if (found := (slope < -backwards) & (1 - slope > unlike)).any():
            # The sexes' curves may cross, so people of the same age have the last word.
            fifths = np.searchsorted(np.quantile(dataset.ages, [0.2, 0.4, 0.6, 0.8]), dataset.ages)
            by_age = sum(expected(x * (fifths == k)[:, None]) for k in range(5))
            found &= ~(parts.sums(np.vecdot(by_age, z)) > 0)
        return found

    odd = opposed(x)
    # A large part that is reversed sways "the others", so that a sound one can seem opposed too.
    to_blame = odd.copy()
    for k in np.flatnonzero(odd) if 1 < odd.sum() <= MOST_SUSPECTS else ():
        to_blame[k] = not opposed(np.where(part[:, None] == k, -x, x)).any()
    return (to_blame if to_blame.any() else odd)[1:]
