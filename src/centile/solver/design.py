"""A structure evaluated on some rows: the link between coefficients and per-row quantities."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from centile.arrays import Array
from centile.errors import InputError
from centile.parallel import slices
from centile.solver.arrow import Arrow, Covariance
from centile.solver.panel import WIDE, Panel, Slots
from centile.solver.runs import Runs
from centile.terms.groups import Groups
from centile.terms.structure import Structure
from centile.terms.variables import AVERAGE, Covariates, Numeric, row_count, take
from centile.threads import shared_property

LANES = 8
"""How many measures a compiled kernel takes at a time."""
PANEL_ROWS = 3_000
BLOCK_CELLS = 48_000
FITTING_CELLS = 800_000
SHARE_ROWS, MAX_SHARES = 10_000, 8
MAX_PRODUCTS = 400_000_000


class Design:
    """Rows sorted by sex and age are fastest: a panel then touches few spline columns."""

    def __init__(
        self, structure: Structure, covariates: Covariates, with_products: bool = True
    ) -> None:
        self.structure = structure
        self.rows = row_count(covariates)
        self._group_codes = covariates[structure.group] if structure.group else None
        self._columns = len(structure.transform)
        grouped = len(structure.grouped)
        self.grid_shape = (self._columns + grouped * structure.groups, self._columns + grouped)
        self.panels = [
            self._panel(rows, take(covariates, rows), with_products)
            for rows in slices(self.rows, PANEL_ROWS)
        ]

    @property
    def block_size(self) -> int:
        """How many measures' working arrays stay in the cache."""
        per_measure = max(min(self.rows, PANEL_ROWS), self.grid_shape[0] * self.grid_shape[1] // 4)
        return int(np.clip(BLOCK_CELLS // per_measure, 4, 256))

    @property
    def fitting_block_size(self) -> int:
        """Larger, since a compiled pass takes measures in LANES, and they finish unevenly."""
        per_measure = max(self.rows, math.prod(self.grid_shape))
        return max(
            LANES * int(np.clip(FITTING_CELLS // (LANES * per_measure), 1, 16)), self.block_size
        )

    @cached_property
    def shares(self) -> list[slice]:
        """Runs of rows that a pass sums apart, so that idle cores can take some."""
        most = max(SHARE_ROWS, math.prod(self.grid_shape) // 2, -(-self.rows // MAX_SHARES))
        return slices(self.rows, most)

    @cached_property
    def groups(self) -> Groups | None:
        codes = self._group_codes
        return None if codes is None else Groups(codes, self.structure.groups)

    @shared_property
    def runs(self) -> Runs:
        return Runs.of(self.panels)

    @cached_property
    def diagonal(self) -> Array:
        """The places in the grid at which a column meets itself."""
        height, width = self.grid_shape
        effects = np.repeat(np.arange(self._columns, width), self.structure.groups)
        return (np.arange(height) * width + np.append(np.arange(self._columns), effects)).astype(
            np.uint32
        )

    def matrix(self, parameter: int) -> sparse.csr_array:
        """One parameter's design, as (rows, basis columns and group effects)."""
        return sparse.vstack([panel.matrix(parameter) for panel in self.panels], format="csr")

    @cached_property
    def location_gram(self) -> Arrow:
        """X'X for mu's columns, as one measure."""
        return self.weighted_gram(np.ones((self.rows, 1)), once=True)

    def weighted_gram(self, weights: Array, once: bool = False) -> Arrow:
        """X'WX for mu's columns, from (rows, measures)."""
        grid = self.empty_grid(weights.shape[1])
        for panel in self.panels:
            panel.add_information(grid, (0, 0), weights[panel.rows].astype(float), once)
        return self.arrow(grid)

    def _panel(self, rows: slice, covariates: Covariates, with_products: bool) -> Panel:
        structure, dense, start = self.structure, [], 0
        grouped: dict[int, Slots] = {}
        for predictor in structure.predictors:
            basis = predictor.basis(covariates, structure.variables)
            columns = basis.columns + np.intp(start)
            dense.append(Slots(basis.values, columns, columns))
            start += basis.width
        for index, (parameter, slope) in enumerate(structure.grouped):
            codes = covariates[str(structure.group)][None]
            values = (codes != AVERAGE).astype(float)
            if slope is not None:
                variable = structure.variables[slope]
                assert isinstance(variable, Numeric)
                values *= (
                    2 * (covariates[slope] - variable.typical) / (variable.high - variable.low or 1)
                )
            rows_in_grid = np.maximum(codes, 0) + (start + index * structure.groups)
            effect = Slots(values, rows_in_grid, np.full(codes.shape, start + index))
            earlier = grouped.get(parameter)
            grouped[parameter] = (
                Slots(*map(np.vstack, zip(earlier, effect, strict=True))) if earlier else effect
            )
        slots = sum(len(part.values) for part in dense)
        products = self.rows * slots * min(slots, WIDE) // 2
        if with_products and products > MAX_PRODUCTS:
            raise InputError(
                f"{self.rows:,} people with this many terms need {products:,} design products, "
                f"and the limit is {MAX_PRODUCTS:,}. Use fewer covariates."
            )
        return Panel(rows, dense, grouped, self.grid_shape)

    def column_weights(self, coefficients: Array) -> Array:
        """(basis columns and group effects, measures), from (measures, coefficients)."""
        p = self.structure.dense_size
        dense = self.structure.transform @ coefficients[:, :p].T
        return np.concatenate([dense, coefficients[:, p:].T])

    def predict(self, coefficients: Array, parameter: int) -> Array:
        """One parameter on its link scale, (rows, measures)."""
        weights = self.column_weights(coefficients)
        result = np.empty((self.rows, len(coefficients)))
        for panel in self.panels:
            result[panel.rows] = panel.predictor(parameter, weights)
        return result

    def mean(self, parameter: int, weights: Array) -> Array:
        """One parameter's mean over the rows, from `column_weights`."""
        return self._column_means[parameter] @ weights

    @shared_property
    def _column_means(self) -> Array:
        means = np.zeros((len(self.structure.predictors), self.grid_shape[0]))
        for k, slots in (part for panel in self.panels for part in panel.slots):
            means[k] += np.bincount(slots.grid_rows.ravel(), slots.values.ravel(), means.shape[1])
        return means / self.rows

    def empty_sums(self, measures: int) -> Array:
        return np.zeros((self.grid_shape[0], measures))

    def empty_grid(self, measures: int) -> Array:
        return np.zeros((self.grid_shape[0] * self.grid_shape[1], measures))

    def gradient(self, sums: Array) -> Array:
        """The transpose of `column_weights`."""
        dense = sums[: self._columns].T @ self.structure.transform
        return np.concatenate([dense, sums[self._columns :].T], axis=1)

    def basis_gram(self, grid: Array) -> Array:
        """The dense corner of summed products, in the bases' own columns."""
        corner = grid.T.reshape(-1, *self.grid_shape)[:, : self._columns, : self._columns]
        return corner + corner.mT

    def arrow(self, grid: Array) -> Arrow:
        """Summed products as a matrix over the coefficients."""
        structure, columns, m = self.structure, self._columns, grid.shape[1]
        grid, transform = grid.T.reshape(m, *self.grid_shape), structure.transform
        dense = np.ascontiguousarray(transform.T) @ (grid[:, :columns, :columns] @ transform)
        cross = grid[:, columns:, :columns] @ transform
        r = len(structure.grouped)
        blocks = grid[:, columns:, columns:].reshape(m, r, structure.groups, r).swapaxes(2, 3)
        return Arrow(dense + dense.mT, cross, np.add(blocks, blocks.swapaxes(1, 2), order="C"))

    def covariance_grid(self, covariance: Covariance, only_mu: bool = False) -> Array:
        """A covariance of coefficients, laid out for `Panel.quadratic_parts`."""
        structure, columns = self.structure, self._columns
        transform = structure.predictors[0].transform if only_mu else structure.transform
        r = sum(parameter == 0 or not only_mu for parameter, _ in structure.grouped)
        (c, p), g, m = transform.shape, structure.groups, covariance.count
        coupling = covariance.coupling[:, : r * g]
        cross, shape = coupling @ covariance.dense, (m, r, g, structure.dense_size)
        within = np.einsum("magp,mbgp->magb", cross.reshape(shape), coupling.reshape(shape))
        within += covariance.conditional[:, :r, :r].swapaxes(2, 3)
        grid = np.zeros((m, columns + r * g, self.grid_shape[1]))
        # BLAS has quicker kernels for small products in which nothing is transposed.
        back = np.ascontiguousarray(transform.T)
        np.matmul(transform, covariance.dense[:, :p, :p] @ back, out=grid[:, :c, :c])
        np.matmul(cross[..., :p], -back, out=grid[:, columns:, :c])
        grid[:, columns:, columns : columns + r] = within.reshape(m, r * g, r)
        return grid.reshape(m, -1).T
