"""The solver's pass over the data, compiled: predictors, derivatives, leverage and their sums.

Vectors run across measures, so a row's columns and design values are plain numbers. Rows go in
tiles that stay in the cache. A tile has a column of vectors for each of a cell's terms: the log
density, each score, each information, each working weight, and last the leverage.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import Annotated, NamedTuple

import numpy as np

from centile.arrays import Array
from centile.solver.design import Design
from centile.solver.lanes import (
    LANES,
    TILE,
    Count,
    Floats,
    Indices,
    Vectors,
    compiled,
    every_lane,
    gather,
    if_less,
    inlined,
    kernel,
    load,
    run,
    scatter,
    store,
    vectors,
)
from centile.solver.runs import BUNDLE, Bundle, Span, linear_bundles, product_bundles, spans_of
from centile.solver.tracing import Program

# The stages of a tile, each of which multiplies by the design.
PREDICTORS, SCORES, PRODUCTS, VARIANCES, LEVERAGES = range(5)
FIRST_PREDICTOR = 2
"""A family's program finds the values, the weights and then the predictors in the tile."""


class Sums(NamedTuple):
    """Each has a last axis of measures, and the layout of `Design.empty_sums` or `empty_grid`."""

    log_likelihood: Array
    scores: Array
    leverages: Array
    information: Array
    working: Array


class Sweep:
    """The sums of a design's columns and their products, weighted by the terms of each cell."""

    def __init__(self, design: Design, df_parameters: tuple[int, ...]) -> None:
        self.design, (height, width) = design, design.grid_shape
        # The kernel keeps all that it reads, and all that it sums, in one row for each measure.
        cells = height * width
        self._ends = np.cumsum([1, height, height, cells, cells * bool(df_parameters)]).tolist()
        self._plan = _plan(spans_of(design.panels[0]), df_parameters, height, tuple(self._ends))

    def fused(
        self, program: Program, data: Array, measures: Array, weights: Array, variances: Array | None
    ) -> Sums:
        """`data` is (2, rows, all measures): the values and their weights. The others are the
        chosen measures' `Design.column_weights` and `Design.covariance_grid`.
        """
        shapes = range(2, len(self.design.structure.predictors))
        constant = all(k in panel.constants for panel in self.design.panels for k in shapes)
        address = compiled(program, len(shapes) * constant).address
        rows = slice(0, self.design.rows)
        return self._split(self._over(rows, data, measures, address, weights, variances))

    def by_panel(
        self, terms: Callable[[int], Sequence[Array]], weights: Array, variances: Array | None
    ) -> Sums:
        """For mathematics that cannot be compiled. `terms` gives those of a panel, by its number."""
        measures = np.arange(weights.shape[1])
        parts = (
            self._over(panel.rows, np.stack(terms(k)), measures, 0, weights, variances)
            for k, panel in enumerate(self.design.panels)
        )
        return self._split(sum(parts, start=next(parts)))

    def _over(
        self,
        rows: slice,
        inputs: Array,
        measures: Array,
        address: int,
        weights: Array,
        variances: Array | None,
    ) -> Array:
        design, (bundles, starts, terms) = self.design, self._plan
        sums = np.empty((len(measures), self._ends[-1]))
        variances = np.empty((0, len(measures))) if variances is None else variances
        _sweep(
            np.ascontiguousarray(inputs, dtype=float),
            measures.astype(np.uint32),
            rows.start,
            address,
            *design.runs,
            bundles,
            starts,
            design.grid_shape[1],
            len(design.structure.predictors),
            np.ascontiguousarray(weights.T),
            np.ascontiguousarray(variances.T),
            sums,
            vectors(terms * TILE),
            vectors(sums.shape[1] + len(weights) + len(variances), filled=False),
        )
        return sums

    def _split(self, sums: Array) -> Sums:
        total, *parts = np.split(sums.T, self._ends[:-1])
        for grid in parts[2:]:
            grid[self.design.diagonal[: len(grid)]] /= 2  # It is added to its transpose.
        return Sums(total[0], *parts)


@cache
def _plan(
    spans: tuple[Span, ...], df_parameters: tuple[int, ...], height: int, ends: tuple[int, ...]
) -> tuple[Array, Array, int]:
    """All bundles, each with its term and its offset; where each stage starts; how many terms."""
    scores, leverages, information, working, weights = ends
    parameters = range(spans[-1].parameter + 1)
    pairs = [(pair, information) for pair in combinations_with_replacement(parameters, 2)]
    pairs += [((k, k), working) for k in df_parameters]
    leverage = 1 + len(parameters) + len(pairs)
    stages: list[list[tuple[Iterable[Bundle], int, int]]] = [
        [(linear_bundles(spans, k), FIRST_PREDICTOR + k, weights) for k in parameters],
        [(linear_bundles(spans, k), 1 + k, scores) for k in parameters],
        [
            (product_bundles(spans, pair), term, offset)
            for term, (pair, offset) in enumerate(pairs, start=1 + len(parameters))
        ],
        [(product_bundles(spans, (0, 0)), leverage, weights + height)],
        [(linear_bundles(spans, k), leverage, leverages) for k in parameters[1:]],
    ]
    tables = [[(*one, *rest) for bundles, *rest in stage for one in bundles] for stage in stages]
    starts = np.cumsum([0, *map(len, tables)], dtype=np.uint32)
    return np.concatenate(tables).astype(np.uint32), starts, leverage + 1


@kernel
def _sweep(
    inputs: Annotated[Array, "float64[:, :, ::1]"],
    measures: Annotated[Array, "uint32[::1]"],
    first_row: Count,
    derive: Count,
    values: Floats,
    grid_rows: Indices,
    grid_columns: Indices,
    until: Indices,
    order: Annotated[Array, "uint32[::1]"],
    bundles: Indices,
    starts: Annotated[Array, "uint32[::1]"],
    width: Count,
    parameters: Count,
    weights: Floats,
    variances: Floats,
    sums: Floats,
    tile: Vectors,
    store_room: Vectors,
) -> None:
    zero, leverage, last_row = every_lane(0.0), len(tile) - TILE, first_row + inputs.shape[1]
    first_weight, first_variance = sums.shape[1], sums.shape[1] + weights.shape[1]
    stages = LEVERAGES + 1 if variances.shape[1] else PRODUCTS + 1
    for m in range(0, len(measures), LANES):
        for k in range(first_weight):
            store(store_room, k, zero)
        for k in range(weights.shape[1]):
            store(store_room, first_weight + k, gather(weights, m, k))
        for k in range(variances.shape[1]):
            store(store_room, first_variance + k, gather(variances, m, k))
        for start in range(first_row, last_row, TILE):
            count = min(TILE, last_row - start)
            for r in range(FIRST_PREDICTOR * TILE, (FIRST_PREDICTOR + parameters) * TILE):
                store(tile, r, zero)
            for r in range(leverage, len(tile)):
                store(tile, r, zero)
            for lane in range(LANES):
                measure = measures[min(m + lane, len(measures) - 1)]
                for k in range(len(inputs)):
                    for r in range(count):
                        tile[k * TILE + r, lane] = inputs[k, order[start + r] - first_row, measure]
            for stage in range(PREDICTORS if derive else SCORES, stages):
                columns = grid_columns if PRODUCTS <= stage <= VARIANCES else grid_rows
                for n in range(starts[stage], starts[stage + 1]):
                    a, b, c, d, e = bundles[n, 0], bundles[n, 1], bundles[n, 2], bundles[n, 3], bundles[n, 4]
                    term, row = bundles[n, 5] * TILE - start, start
                    while row < start + count:
                        end = min(min(until[a, row], until[b, row], until[c, row], until[d, row], until[e, row]), start + count)
                        line = bundles[n, 6] + grid_rows[a, row] * width
                        to_b, to_c = line + columns[b, row], line + columns[c, row]
                        to_d, to_e = line + columns[d, row], line + columns[e, row]
                        of_b, of_c, of_d, of_e = load(store_room, to_b), load(store_room, to_c), load(store_room, to_d), load(store_room, to_e)
                        if stage == PREDICTORS or stage == VARIANCES:
                            for r in range(row, end):
                                total = of_b * values[b, r] + of_c * values[c, r] + of_d * values[d, r] + of_e * values[e, r]
                                store(tile, term + r, load(tile, term + r) + total * values[a, r])
                        else:
                            for r in range(row, end):
                                weight = load(tile, term + r) * values[a, r]
                                of_b += weight * values[b, r]
                                of_c += weight * values[c, r]
                                of_d += weight * values[d, r]
                                of_e += weight * values[e, r]
                            store(store_room, to_e, of_e)
                            store(store_room, to_d, of_d)
                            store(store_room, to_c, of_c)
                            store(store_room, to_b, of_b)
                        row = end
                if stage == PREDICTORS:
                    run(derive, tile, count)
                elif stage == VARIANCES:
                    for r in range(count):
                        h = 2.0 * load(tile, leverage + r) * load(tile, (1 + parameters) * TILE + r)
                        store(tile, leverage + r, if_less(h, 0.0, 0.0, if_less(1.0, h, 1.0, h)))
            total = load(store_room, 0)
            for r in range(count):
                total += load(tile, r)
            store(store_room, 0, total)
        for k in range(first_weight):
            scatter(sums, m, k, load(store_room, k))
