"""The array type, and records whose arrays all have one entry for each measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from centile.errors import InputError, listing

Array = NDArray[Any]

QUARTILES = (0.25, 0.5, 0.75)
IQR_IN_SDS = 1.349
"""Of a normal distribution."""

UNKNOWN: Any = None
"""The default of a field that imported models, and older files, do not have."""


@dataclass(frozen=True)
class PerMeasure:
    """A record of arrays, or of such records, that share a first axis of measures.

    A field that is UNKNOWN becomes an array with no columns.
    """

    def __post_init__(self) -> None:
        for name, part in vars(self).items():
            if part is UNKNOWN:
                vars(self)[name] = np.zeros((self.count, 0))

    @property
    def count(self) -> int:
        first = next(iter(vars(self).values()))
        return first.count if isinstance(first, PerMeasure) else len(first)

    def __getitem__(self, measures: Array | slice) -> Self:
        return type(self)(**{name: part[measures] for name, part in vars(self).items()})

    def __setitem__(self, measures: Array | slice, other: Self) -> None:
        for name, part in vars(self).items():
            part[measures] = getattr(other, name)

    @classmethod
    def concatenate(cls, records: Sequence[Self]) -> Self:
        joined = {}
        for name, first in vars(records[0]).items():
            join = first.concatenate if isinstance(first, PerMeasure) else np.concatenate
            joined[name] = join([getattr(record, name) for record in records])
        return cls(**joined)


def sorted_quantiles(ordered: Array, shares: Sequence[float]) -> Array:
    """(rows, shares): interpolated quantiles of rows that are sorted, with any NaN last."""
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)[:, None]
    position = last * np.array(shares)
    below = position.astype(np.intp)
    low, high = (np.take_along_axis(ordered, k, 1) for k in (below, np.minimum(below + 1, last)))
    return low + (position - below) * (high - low)


def column_quantiles(values: Array, shares: Sequence[float]) -> Array:
    """(columns, shares), of the cells that are not NaN."""
    return sorted_quantiles(np.sort(values.T), shares)


def all_present(rows: int) -> Array:
    """(rows, 1): the cells of a measure that nobody lacks, to count people rather than values."""
    return np.ones((rows, 1), dtype=bool)


def column_sums(values: Array) -> Array:
    """Several times quicker than `sum` on narrow blocks. Unlike `@`, `dot` lets go of the GIL."""
    return np.asarray(np.ones(len(values)).dot(values))


def column_means(values: Array, weights: Array | None = None) -> Array:
    """Of the cells that are not NaN; NaN, with no warning, where there are none."""
    absent = np.isnan(values)
    with np.errstate(invalid="ignore"):
        if weights is not None:
            return np.asarray(weights @ np.where(absent, 0, values) / (weights @ ~absent))
        if not absent.any():
            return np.asarray(values.sum(axis=0, dtype=float) / len(values))
        counts = len(values) - np.count_nonzero(absent, axis=0)
        return np.asarray(np.where(absent, 0, values).sum(axis=0, dtype=float) / counts)


def zero_filled(values: Array) -> Array:
    """A copy with 0 for NaN. It is several times quicker than `np.nan_to_num`."""
    absent = np.isnan(values)
    return np.where(absent, 0, values) if absent.any() else values.copy()


def centred(values: Array, weights: Array | None = None) -> Array:
    return values - column_means(values, weights)


@np.errstate(all="ignore")
def correlation(a: Array, b: Array) -> Array:
    """Column by column, over the rows where both are present."""
    a, b = centred(a + 0 * b), centred(b + 0 * a)
    return column_means(a * b) / np.sqrt(column_means(a * a) * column_means(b * b))


def normalised_variance(ratio: Array, n: Array) -> Array:
    """Wilson and Hilferty's cube root, which makes a chi-squared over its df standard normal."""
    return (np.cbrt(ratio) - 1 + 2 / (9 * n)) * np.sqrt(4.5 * n)


def number_list(values: ArrayLike, name: str) -> Array:
    try:
        numbers = np.ravel(np.asarray(values, dtype=float))
    except TypeError, ValueError:
        numbers = np.zeros(0)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be one or more numbers, not {values!r}.")
    return numbers


def centile_list(centiles: ArrayLike) -> Array:
    levels = number_list(centiles, "centiles")
    if not np.all((levels > 0) & (levels < 100)):
        raise InputError(f"Centiles are in percent, between 0 and 100, not {listing(levels)}.")
    return levels


def round_numbers(low: float, high: float, most: int) -> Array:
    """In steps of 1, 2 or 5 times a power of ten, with at most so many steps in the range."""
    decade = 10 ** np.floor(np.log10((high - low or 1) / most))
    step = next(decade * k for k in (1, 2, 5, 10) if (high - low) / (decade * k) <= most)
    return np.round(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step, 10) + 0.0


def split_by(rows: Array, keys: Array) -> list[Array]:
    """The rows of each key, from rows that are in the order of their keys."""
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)


def spaced(positions: Array, most: int) -> Array:
    """An even sample."""
    return positions[:: max(-(-len(positions) // most), 1)]
