"""A run of rows, with the products of their design columns worked out once.

Every entry of X' W X is a weighted sum over rows of a product of two columns. With the non-zero
products in a table, one matrix product gives those entries for a whole block of measures, and its
transpose turns a coefficient covariance into each row's variance. Splines, by-factor terms and
sites all have few non-zeros in a row, so the tables are small.

Sums live in a grid with a row for every basis column and group effect, and a column for every basis
column and grouped parameter: a group meets no other group, so it needs no column of its own.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import sparse

from centile.arrays import Array

DENSE_ADVANTAGE = 8
"""How many times faster BLAS multiplies an entry than SciPy's sparse product does."""
MOST_PADDING = 3
"""A table of products is large already, so making it dense may enlarge it only this many times."""
SMALL = 10_000
"""A dense table with no more entries than this is used before a sparse one could be built."""
WIDE = 30
"""With more non-zeros in a row than this, a table of their products is too large to pay."""


class Slots(NamedTuple):
    """Non-zero design entries, (slots, rows), and their places along each axis of the grid."""

    values: Array
    grid_rows: Array
    grid_columns: Array


class Scatter:
    """A matrix from the panel's rows to the places in an output that they touch."""

    def __init__(
        self, values: Array, places: Array, size: int, padding: int = DENSE_ADVANTAGE
    ) -> None:
        slots, rows = values.shape
        touched = np.zeros(size, dtype=bool)
        touched[places] = True
        self.places = np.flatnonzero(touched)
        position = np.cumsum(touched) - 1
        if len(self.places) <= max(padding * slots, SMALL // max(rows, 1)):
            self.matrix = np.zeros((len(self.places), rows))
            cells = (position * rows).take(places, mode="wrap")
            cells += np.arange(rows)
            self.matrix.ravel()[cells] = values
        else:
            positions = position.astype(np.int32).take(places, mode="wrap")
            starts = np.arange(rows + 1, dtype=np.int32) * slots
            self.matrix = sparse.csc_array(
                (values.T.ravel(), positions.T.ravel(), starts), shape=(len(self.places), rows)
            )

    def add_to(self, sums: Array, weights: Array) -> None:
        # With so small a result, `@` would keep the GIL throughout.
        sums[self.places] += self.matrix.dot(weights)

    def spread(self, entries: Array) -> Array:
        return self._transposed @ entries[self.places]

    @cached_property
    def _transposed(self) -> Array:
        return self.matrix.T


class WideProducts:
    """Does the work of a Scatter of one parameter's products from the columns themselves."""

    def __init__(self, slots: Slots, grid: tuple[int, int]) -> None:
        table = Scatter(slots.values, slots.grid_rows, grid[0])
        matrix = table.matrix
        self.columns = matrix.toarray() if isinstance(matrix, sparse.sparray) else matrix
        self.places = table.places[:, None] * grid[1] + table.places

    def add_to(self, sums: Array, weights: Array) -> None:
        for measure, column in enumerate(weights.T):
            sums[self.places, measure] += (self.columns * (column / 2)) @ self.columns.T

    def spread(self, entries: Array) -> Array:
        halves = np.moveaxis(entries[self.places], 2, 0) / 2
        return np.array([np.einsum("ij,ij->j", h @ self.columns, self.columns) for h in halves]).T


class Panel:
    def __init__(
        self,
        rows: slice,
        dense: Sequence[Slots],
        grouped: dict[int, Slots],
        grid: tuple[int, int],
    ) -> None:
        self.rows = rows
        self._dense, self._grouped, self._grid = dense, grouped, grid
        self._constants = {
            k: int(slots.grid_rows[0, 0])
            for k, slots in enumerate(dense)
            if k not in grouped and _is_constant(slots)
        }
        self._linear = [
            [Scatter(s.values, s.grid_rows, grid[0]) for s in (slots, grouped.get(k)) if s]
            for k, slots in enumerate(dense)
        ]
        self._tables: dict[tuple[int, int], list[Scatter | WideProducts]] = {}

    @property
    def slots(self) -> list[tuple[int, Slots]]:
        """With their parameter: its dense slots, and then those of any group effects."""
        both = ((k, (dense, self._grouped.get(k))) for k, dense in enumerate(self._dense))
        return [(k, part) for k, parts in both for part in parts if part]

    def _products(self, pair: tuple[int, int]) -> list[Scatter | WideProducts]:
        if pair not in self._tables:
            self._tables[pair] = self._product_tables(*pair)
        return self._tables[pair]

    def _product_tables(self, j: int, k: int, once: bool = False) -> list[Scatter | WideProducts]:
        dense, grouped = self._dense, self._grouped
        with_groups = []
        if j in grouped:
            with_groups.append((grouped[j], dense[k]))
        if k in grouped and j != k:
            with_groups.append((grouped[k], dense[j]))
        if j in grouped and k in grouped:
            with_groups.append((grouped[j], grouped[k]))
        wide = j == k and (once or len(dense[j].values) > WIDE)
        main = WideProducts(dense[j], self._grid) if wide else self._table([(dense[j], dense[k])])
        return [main, self._table(with_groups)] if with_groups else [main]

    def _table(self, pairs: Sequence[tuple[Slots, Slots]]) -> Scatter:
        """Slots paired with themselves give one triangle, with its diagonal halved."""
        height, width = self._grid
        runs = [
            (left, slot, right, slot if left is right else 0)
            for left, right in pairs
            for slot in range(len(left.values))
        ]
        ends = np.cumsum([0, *(len(right.values) - first for _, _, right, first in runs)]).tolist()
        values = np.empty((ends[-1], self.rows.stop - self.rows.start))
        places = np.empty(values.shape, dtype=np.intp)
        for (left, slot, right, first), start, end in zip(runs, ends, ends[1:], strict=False):
            np.multiply(left.values[slot], right.values[first:], out=values[start:end])
            np.add(left.grid_rows[slot] * width, right.grid_columns[first:], out=places[start:end])
            if left is right:
                values[start] /= 2
        return Scatter(values, places, height * width, MOST_PADDING)

    def predictor(self, parameter: int, weights: Array) -> Array:
        """(rows, measures) from the basis columns' weights; (1, measures) if it is constant."""
        if parameter in self._constants:
            return weights[self._constants[parameter]][None]
        return _spread(self._linear[parameter], weights)

    def matrix(self, parameter: int) -> sparse.csr_array:
        """(rows, basis columns and group effects)"""
        tables = self._linear[parameter]
        columns = sparse.vstack([sparse.coo_array(table.matrix) for table in tables]).tocoo()
        places = np.concatenate([table.places for table in tables])[columns.row]
        shape = self.rows.stop - self.rows.start, self._grid[0]
        return sparse.csr_array((columns.data, (columns.col, places)), shape=shape)

    def add_score(self, sums: Array, parameter: int, score: Array) -> None:
        for table in self._linear[parameter]:
            table.add_to(sums, score)

    def add_information(
        self, grid: Array, pair: tuple[int, int], weights: Array, once: bool = False
    ) -> None:
        """For a sum that is wanted only `once`, tables are not worth building or keeping."""
        for table in self._product_tables(*pair, once) if once else self._products(pair):
            table.add_to(grid, weights)

    def quadratic_part(self, pair: tuple[int, int], grid: Array) -> Array:
        """Each row's covariance of two parameters' predictors, or half the variance of one."""
        return _spread(self._products(pair), grid)

    def quadratic_parts(self, grid: Array) -> dict[tuple[int, int], Array]:
        pairs = combinations_with_replacement(range(len(self._dense)), 2)
        return {pair: self.quadratic_part(pair, grid) for pair in pairs}


def _is_constant(slots: Slots) -> bool:
    same_column = len(slots.values) == 1 and np.all(slots.grid_rows == slots.grid_rows[0, 0])
    return bool(same_column and np.all(slots.values == 1))


def _spread(tables: Sequence[Scatter | WideProducts], entries: Array) -> Array:
    total = tables[0].spread(entries)
    for table in tables[1:]:
        total += table.spread(entries)
    return total
