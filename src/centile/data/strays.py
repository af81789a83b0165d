"""Cells of a reference that cannot be real, such as fillers and other units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from centile.arrays import IQR_IN_SDS, QUARTILES, Array, column_quantiles
from centile.data.dataset import BlockSource, Dataset
from centile.data.regions import is_anatomy
from centile.parallel import Workers, slices

NARROW_SDS = 4.5
"""A measure is narrow if zero is this many robust SDs under its median."""
NARROW_RATIO, WIDE_RATIO, UNIT_RATIO = 7, 30, 300
MAX_SHARE = 0.25
FILLERS = [sign * (10.0**digits - 1) for digits in range(2, 8) for sign in (1, -1)]


@np.errstate(all="ignore")
def real_range(y: Array, names: Sequence[str]) -> Array:
    """(2, measures), from (measures, rows).

    A growing brain passes through every size, so a stray needs a gap.
    """
    limits = np.tile([[-np.inf], [np.inf]], len(names))
    lowest, highest = np.fmin.reduce(y, 1, initial=np.inf), np.fmax.reduce(y, 1, initial=-np.inf)
    if not len(some := np.flatnonzero(highest > NARROW_RATIO * lowest)):
        return limits
    y = y[some]
    lower, median, upper = column_quantiles(y.T, QUARTILES).T

    def between(low: Array, high: Array) -> Array:
        return np.count_nonzero((y >= low[:, None]) & (y <= high[:, None]), axis=1)

    spread = (upper - lower) / IQR_IN_SDS
    narrow = (median > NARROW_SDS * spread) & (spread > 0)
    anatomy = np.array([is_anatomy(names[k]) for k in some.tolist()]) & (median > spread)
    times = np.where(narrow, NARROW_RATIO, WIDE_RATIO)
    low, high = median / times, median * times
    # A value on a gap's inner edge is not in it.
    above, below = np.nextafter([2 * low, high / 2], [low, high])
    low = np.where(between(low, above) == 0, low, median / UNIT_RATIO)
    high = np.where(narrow & (between(below, high) == 0), high, median * UNIT_RATIO)
    judged = between(low, high) > (1 - MAX_SHARE) * np.count_nonzero(~np.isnan(y), axis=1)
    judged &= narrow | anatomy
    limits[:, some[judged]] = low[judged], high[judged]
    return limits


@dataclass(frozen=True)
class _Within:
    source: BlockSource
    limits: Array

    def read(self, rows: Array, columns: Array) -> Array:
        y, (low, high) = self.source.read(rows, columns), self.limits[:, columns]
        np.copyto(y, np.nan, where=(y < low) | (y > high))
        return y


def without_strays(
    dataset: Dataset, spans: Sequence[tuple[float, float]], workers: Workers
) -> tuple[Dataset, tuple[Array, Array, Array]]:
    """With those cells blank; and their rows, measures and values. `spans` may give the limits."""
    limits = np.tile([[-np.inf], [np.inf]], dataset.value_columns.max() + 1)

    def strays_of(block: slice) -> tuple[Array, Array, Array]:
        y = dataset.block(block).T.copy()  # Long rows are several times quicker.
        own = np.array(spans[block]).T if spans else real_range(y, dataset.measures[block])
        low, high = limits[:, dataset.value_columns[block]] = own
        cells = np.flatnonzero((y < low[:, None]) | (y > high[:, None]))
        columns, rows = np.divmod(cells, len(dataset))
        return rows, columns + block.start, y.take(cells)

    found = workers.map(strays_of, slices(len(dataset.measures), max(500_000 // len(dataset), 1)))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(rows, kind="stable")
    if len(rows):
        dataset = replace(dataset, values=_Within(dataset.values, limits))
    return dataset, (rows[order], columns[order], values[order])
