"""What each row counts for, where rows are not simply strangers of equal weight."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from centile.arrays import Array, all_present, column_quantiles
from centile.terms.groups import Groups
from centile.terms.support import WIDEST_GAP


class Weights:
    """Each row is a stranger who counts once. `used` marks cells, as (rows, measures)."""

    sampling: Array | None = None
    """Each row's sampling weight, of which the largest is 1."""

    def take(self, rows: Array) -> Weights:
        return self

    def cells(self, used: Array) -> Array:
        """Each cell's weight in a likelihood. They sum to the effective number of people."""
        return used

    def shares(self, used: Array) -> Array:
        """Each cell's share of its person."""
        return used

    def people(self, used: Array) -> Array:
        return np.asarray(np.count_nonzero(used, axis=0))

    def count(self, rows: int) -> int:
        """The people among all of the rows, of which there are so many."""
        return int(self.people(all_present(rows))[0])

    def people_in(self, groups: Groups, used: Array) -> Array:
        """(groups, measures). Someone who is in several groups counts in each."""
        return groups.counts(used)

    def near(self, values: Array, used: Array) -> Array:
        """What each cell counts for among the people near its value of a covariate."""
        return used

    def one_each(self, used: Array) -> Array:
        """One used cell of each family, at random."""
        return used

    def drawn(self, used: Array) -> Array:
        """Cells that are a plain random sample, for tests that need independent values."""
        return used

    def quantiles(self, y: Array, shares: Sequence[float]) -> Array:
        """(measures, shares), of the values that are not NaN."""
        return column_quantiles(y, shares)


EQUAL = Weights()


class Clustered(Weights):
    """A person's visits share their sampling weight, and a family's rows may be alike."""

    sampling: Array

    def __init__(self, person: Array, family: Array, sampling: Array) -> None:
        self._people, self.families = _groups(person), _groups(family)
        self.sampling = sampling / sampling.max(initial=1e-300)

    def take(self, rows: Array) -> Clustered:
        return Clustered(self._people.codes[rows], self.families.codes[rows], self.sampling[rows])

    def cells(self, used: Array) -> Array:
        weights = self.shares(used) * self.sampling[:, None]
        each = self._people.sums(weights)
        return weights * (each.sum(axis=0) / np.maximum(np.sum(each * each, axis=0), 1e-300))

    def shares(self, used: Array) -> Array:
        return _shared(self._people, used)

    def people(self, used: Array) -> Array:
        return np.asarray(np.count_nonzero(self._people.counts(used), axis=0))

    def people_in(self, groups: Groups, used: Array) -> Array:
        return np.rint(groups.sums(self._shared_within(groups.codes, used)))

    def near(self, values: Array, used: Array) -> Array:
        """A person counts once in each stretch of the range. Where their visits follow each other
        with no one else between, only the innermost counts, so that no one bridges a gap alone.
        """
        order, alone = np.argsort(values, kind="stable"), np.zeros(used.shape, dtype=bool)
        for outwards in (order[len(order) // 2 :], order[: len(order) // 2][::-1]):
            person = np.append(self._people.codes[outwards], -1)
            places = np.where(used[outwards], np.arange(len(outwards))[:, None], -1)
            alone[outwards[1:]] = person[np.maximum.accumulate(places)[:-1]] == person[1:-1, None]
        stretch = (values - values.min()) / (np.ptp(values) or 1) / WIDEST_GAP
        return self._shared_within((stretch * (1 - 1e-9)).astype(np.intp), used & ~alone)

    def one_each(self, used: Array) -> Array:
        order, starts, _ = self._draw
        places = np.where(used[order], np.arange(len(order))[:, None], len(order))
        first = np.minimum.reduceat(places, starts)
        chosen = np.zeros((len(order) + 1, used.shape[1]), dtype=bool)
        np.put_along_axis(chosen, np.append(order, len(order))[first], True, axis=0)
        return chosen[:-1]

    def drawn(self, used: Array) -> Array:
        """One cell of each family, which is kept with a chance in proportion to its weight."""
        weights = self.one_each(used) * self.sampling[:, None]
        return np.asarray(weights > self._draw[2][:, None] * weights.max(axis=0, initial=0))

    def correlation(self, scores: Array, weights: Array) -> tuple[Array, Array]:
        """Of centred scores within a family, and how many families' worth of pairs show it."""
        weighted = weights * scores
        products, pairs = (
            self.families.sums(x) ** 2 - self.families.sums(x * x) for x in (weighted, weights)
        )
        total = np.maximum(pairs.sum(axis=0), 1e-12)
        variance = np.sum(weighted * scores, axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        found = np.clip(products.sum(axis=0) / np.maximum(total * variance, 1e-300), 0, 1)
        return found, total**2 / (np.sum(pairs * pairs, axis=0) + 1e-12)

    def design_effects(self, weights: Array, correlation: Array) -> Array:
        """For each cell, the variance that it adds to a weighted sum, over its weight."""
        relatives = self.families.sums(weights)[self.families.codes] - weights
        return weights + correlation * relatives

    def quantiles(self, y: Array, shares: Sequence[float]) -> Array:
        order = np.argsort(y, axis=0)
        weights = np.take_along_axis(self.shares(~np.isnan(y)) * self.sampling[:, None], order, 0)
        ordered, ends = np.nan_to_num(np.take_along_axis(y, order, 0)), weights.cumsum(axis=0)
        # Interpolating is averaging over the width of one person, here that of the lightest.
        width, found = max(self.sampling.min(), 1e-6), []
        for start in np.multiply.outer(shares, ends[-1] - width):
            inside = np.diff(np.clip(ends, start, start + width), axis=0, prepend=start[None])
            found.append(np.sum(inside * ordered, axis=0) / width)
        return np.column_stack(found)

    def _shared_within(self, codes: Array, used: Array) -> Array:
        return _shared(_groups(codes * np.int64(len(codes)) + self._people.codes), used)

    @cached_property
    def _draw(self) -> tuple[Array, Array, Array]:
        """Rows family by family and shuffled within each, where each starts, and a uniform draw."""
        shuffle, luck = np.random.default_rng(0).random((2, len(self.sampling)))
        order = np.lexsort((shuffle, self.families.codes))
        return order, np.flatnonzero(np.diff(self.families.codes[order], prepend=-1)), luck


def whole_counts(shares: Array) -> Array:
    """Rounded along the last axis, so that the total stays."""
    return np.diff(np.rint(shares.cumsum(axis=-1)), prepend=0).astype(np.int32)


def _groups(labels: Array) -> Groups:
    names, codes = np.unique(labels, return_inverse=True)
    return Groups(codes, len(names))


def _shared(groups: Groups, used: Array) -> Array:
    return used / np.maximum(groups.counts(used), 1)[groups.codes]
