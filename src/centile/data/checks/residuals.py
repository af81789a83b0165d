"""What is left of a sample of the measures, once all that is known of the people is taken out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from centile.arrays import (
    IQR_IN_SDS,
    QUARTILES,
    Array,
    column_means,
    column_quantiles,
    spaced,
    zero_filled,
)
from centile.data.cells import Labels, labels
from centile.data.dataset import Dataset
from centile.data.regions import is_brain_measure, is_head_size
from centile.data.selection import Column
from centile.terms.groups import Groups

MAX_PEOPLE, MAX_MEASURES = 4_000, 200
MAX_LEVELS, MAX_CODES = 30, 8
"""Of a column of categories, and of one that holds numbers."""
FOR_QUARTILES = 300
"""So many values are enough to say where to hold the others."""
FARTHEST = 4.0
"""In robust SDs. Values are held here, so that a few failed scans decide nothing."""


class Residuals:
    """Of one visit each. A least-squares fit stands in for the model, so any method is served."""

    def __init__(self, dataset: Dataset) -> None:
        self.whole = dataset

    @cached_property
    def dataset(self) -> Dataset:
        rows = np.flatnonzero(~np.isnan(self.whole.ages))
        return self.whole.take(spaced(rows[self.whole.one_visit_each(rows)], MAX_PEOPLE))

    @cached_property
    def coded(self) -> list[str]:
        """The measures that are only a few codes, such as a rating or a 0 and 1 for a diagnosis."""
        first = np.sort(self.whole.block(rows=spaced(np.arange(len(self.whole)), 40)), axis=0)
        few = np.flatnonzero(
            np.sum(np.diff(first, axis=0) > 0, axis=0) < min(MAX_CODES, len(first) / 3)
        )
        names = (self.whole.measures[k] for k in few[:MAX_MEASURES])
        return [name for name in names if not is_brain_measure(name)]

    @cached_property
    def measures(self) -> list[str]:
        names = [
            self.whole.measures[k]
            for k in spaced(np.arange(len(self.whole.measures)), MAX_MEASURES)
        ]
        return [name for name in names if name not in self.coded]

    @cached_property
    def values(self) -> Array:
        return self.dataset.of_measures(self.measures).block()

    @cached_property
    def head_sizes(self) -> dict[Column, Array]:
        """The covariates that are one."""
        return {
            column: cells
            for column, cells in self.dataset.covariates.items()
            if is_head_size(column.header) and not isinstance(cells, Labels)
        }

    def adjusted(self, groups: Array, with_sex: bool = True) -> Adjustment:
        """Without sex, head size is left in too, since most of the sexes' difference is in it."""
        dataset, ages = self.dataset, self.dataset.ages
        knots = np.quantile(ages, np.linspace(0, 1, min(len(ages) // 25, 8) + 1, endpoint=False))
        known: list[Array | Labels] = [np.maximum(ages - knot, 0) for knot in knots]
        if with_sex and dataset.sex:
            known += [dataset.sex, (dataset.sex.codes == 0) * (ages - ages.mean())]
        roles = set(dataset.roles.values())
        known += [
            cells
            for column, cells in dataset.covariates.items()
            if column.header not in roles and (with_sex or column not in self.head_sizes)
        ]
        chosen_by = (
            labels(dataset.carried[name]) for name in dataset.filters if name in dataset.carried
        )
        coded = (
            dataset.of_measures([name]).block()[:, 0]
            for name in dataset.filters
            if name in self.coded
        )
        known += [*(cells for cells in chosen_by if len(cells.names) <= MAX_LEVELS), *coded]
        return Adjustment(groups, known)


class Adjustment:
    def __init__(self, groups: Array, known: Sequence[Array | Labels]) -> None:
        self.groups, columns = Groups(groups, int(groups.max()) + 1), []
        for cells in known:
            if isinstance(cells, Labels):
                columns += [cells.codes == code for code in np.unique(cells.codes)[1:MAX_LEVELS]]
            else:
                columns.append(_held(cells[:, None], 8)[:, 0])
        x = self._centred(np.array(columns, dtype=float).T)
        basis, sizes, _ = np.linalg.svd(x / np.maximum(np.abs(x).max(axis=0), 1e-9), False)
        self.basis = basis[:, sizes > 1e-6]
        self.spent = self.basis.shape[1] + len(np.unique(groups))

    def _centred(self, y: Array) -> Array:
        absent, y = np.isnan(y), zero_filled(y)
        means = self.groups.sums(y) / np.maximum(self.groups.counts(~absent), 1)
        y -= means[self.groups.codes]
        y[absent] = 0
        return y

    def left_of(self, y: Array) -> Array:
        """With 0 for missing cells."""
        left = self._centred(y)
        left -= self.basis @ (self.basis.T @ left)
        left[np.isnan(y)] = 0
        return left

    @np.errstate(all="ignore")
    def z(self, y: Array) -> Array:
        """In residual SDs, with NaN for missing cells."""
        absent, left = ~np.isfinite(y), self.left_of(_held(y, 12))
        left[absent] = np.nan
        z = self.left_of(left := _held(left, FARTHEST))
        z[absent] = np.nan
        z /= np.sqrt(column_means(np.square(left, out=left)))
        return z


def _held(y: Array, reach: float) -> Array:
    fewest = len(y) - np.count_nonzero(np.isnan(y), axis=0).max(initial=0)
    lower, median, upper = column_quantiles(y[:: max(fewest // FOR_QUARTILES, 1)], QUARTILES).T
    reaches = np.where(upper > lower, reach * (upper - lower) / IQR_IN_SDS, np.inf)
    return np.clip(y, median - reaches, median + reaches)
