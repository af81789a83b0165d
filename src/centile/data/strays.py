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
    """(2, measures). A growing brain passes through every size, so a stray needs a gap."""
    limits = np.tile([[-np.inf], [np.inf]], len(names))
    lowest, highest = np.fmin.reduce(y, initial=np.inf), np.fmax.reduce(y, initial=-np.inf)
    if not len(some := np.flatnonzero(highest > NARROW_RATIO * lowest)):
        return limits
    lower, median, upper = column_quantiles(y[:, some], QUARTILES).T
    spread, ratio = (upper - lower) / IQR_IN_SDS, y[:, some] / median
    narrow = (median > NARROW_SDS * spread) & (spread > 0)
    anatomy = np.array([is_anatomy(names[k]) for k in some.tolist()]) & (median > spread)
    times, ends = np.where(narrow, NARROW_RATIO, WIDE_RATIO), []
    for away in (1 / ratio, ratio):
        gap = ~((away > times / 2) & (away <= times)).any(axis=0)
        ends.append(np.where(gap, times, UNIT_RATIO))
    low, high = median / ends[0], median * np.where(narrow, ends[1], UNIT_RATIO)
    strays = np.count_nonzero((y[:, some] < low) | (y[:, some] > high), axis=0)
    judged = (narrow | anatomy) & (strays < MAX_SHARE * np.count_nonzero(~np.isnan(ratio), axis=0))
    limits[:, some[judged]] = low[judged], high[judged]
    return limits


@dataclass(frozen=True)
class _Within:
    source: BlockSource
    limits: Array

    def read(self, rows: Array, columns: Array) -> Array:
        y, (low, high) = self.source.read(rows, columns), self.limits[:, columns]
        y[(y < low) | (y > high)] = np.nan
        return y


def without_strays(
    dataset: Dataset, spans: Sequence[tuple[float, float]], workers: Workers
) -> tuple[Dataset, tuple[Array, Array, Array]]:
    """With those cells blank; and their rows, measures and values. `spans` may give the limits."""
    limits = np.tile([[-np.inf], [np.inf]], dataset.value_columns.max() + 1)

    def strays_of(block: slice) -> tuple[Array, Array, Array]:
        y = dataset.block(block)
        own = np.array(spans[block]).T if spans else real_range(y, dataset.measures[block])
        low, high = limits[:, dataset.value_columns[block]] = own
        some = np.flatnonzero(np.isfinite(low))
        rows, columns = np.nonzero((y[:, some] < low[some]) | (y[:, some] > high[some]))
        return rows, some[columns] + block.start, y[rows, some[columns]]

    found = workers.map(strays_of, slices(len(dataset.measures), max(500_000 // len(dataset), 1)))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    if len(rows):
        dataset = replace(dataset, values=_Within(dataset.values, limits))
    return dataset, (rows, columns, values)
