"""The solver's pass over the data, compiled: predictors, derivatives, leverage and their sums.

Vectors run across measures, so a row's columns and design values are plain numbers. Rows go in
tiles that stay in the cache. A tile has a column of vectors for each of a cell's terms: the log
density, each score, each information, each working weight, and last the leverage.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from itertools import combinations_with_replacement
from operator import iadd
from typing import Annotated, NamedTuple

import numpy as np

from centile.arrays import Array
from centile.solver.design import Design
from centile.solver.lanes import (
    LANES,
    TILE,
    Count,
    Floats,
    IndexTable,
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
from centile.solver.runs import Bundle, Span, linear_bundles, product_bundles, spans_of
from centile.solver.tracing import Program
from centile.threads import with_idle_threads

# The stages of a tile, each of which multiplies by the design or by its transpose.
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
    """One pass, at some measures' `Design.column_weights`.

    Leverages need their `Design.covariance_grid` too, which is used up. They are zero without it.
    """

    def __init__(
        self,
        design: Design,
        df_parameters: tuple[int, ...],
        weights: Array,
        variances: Array | None,
    ) -> None:
        self._design, (height, width) = design, design.grid_shape
        # A measure's ledger holds each of the `Sums`, and then what the pass is given.
        cells = height * width
        self._ends = np.cumsum([1, height, height, cells, cells * bool(df_parameters)]).tolist()
        self._plan = _plan(spans_of(design.panels[0]), df_parameters, tuple(self._ends))
        self._stages = VARIANCES if variances is None else LEVERAGES + 1
        variances = weights[:0] if variances is None else variances
        # A grid is added to its transpose, so each product of a column with itself counts half.
        variances[design.diagonal[design.diagonal < len(variances)]] /= 2
        self._given = np.ascontiguousarray(weights.T), np.ascontiguousarray(variances.T)

    def fused(self, program: Program, data: Array, measures: Array) -> Sums:
        """`data` is (2, all measures, rows): the values, and their weights."""
        structure = self._design.structure
        shapes, grouped = structure.predictors[2:], any(k > 1 for k, _ in structure.grouped)
        constant = not grouped and not any(shape.terms for shape in shapes)
        address = compiled(program, len(shapes) * constant).address
        summed = partial(self._summed, data, 0, measures, address)
        return self._split(with_idle_threads(summed, self._design.shares))

    def by_panel(self, terms: Callable[[int], Sequence[Array]]) -> Sums:
        """For mathematics that is not compiled. `terms` gives those of a panel, by its number."""
        measures = np.arange(len(self._given[0]))
        return self._split(
            self._summed(np.stack(terms(number)).mT, panel.rows.start, measures, 0, panel.rows)
            for number, panel in enumerate(self._design.panels)
        )

    def _summed(
        self, inputs: Array, first_input: int, measures: Array, address: int, rows: slice
    ) -> Array:
        design, (bundles, starts, terms) = self._design, self._plan
        sums = np.empty((len(measures), self._ends[-1]))
        _sweep(
            inputs.astype(float, copy=False),
            first_input,
            measures.astype(np.uint32),
            rows.start,
            rows.stop,
            address,
            *design.runs,
            bundles,
            starts[: self._stages + 1],
            design.grid_shape[1],
            len(design.structure.predictors),
            *self._given,
            sums,
            vectors(terms * TILE),
            vectors(sum(part.shape[1] for part in (sums, *self._given))),
        )
        return sums

    def _split(self, shares: Iterable[Array]) -> Sums:
        total, *parts = np.split(reduce(iadd, shares).T, self._ends[:-1])
        for grid in filter(len, parts[2:]):
            grid[self._design.diagonal] /= 2
        return Sums(total[0], *parts)


@cache
def _plan(
    spans: tuple[Span, ...], df_parameters: tuple[int, ...], ends: tuple[int, ...]
) -> tuple[Array, Array, int]:
    """All bundles, with their term and place in the ledger; where stages start; how many terms."""
    scores, leverages, information, working, weights = ends
    parameters, variances = range(spans[-1].parameter + 1), weights + leverages - scores
    pairs = [(pair, information) for pair in combinations_with_replacement(parameters, 2)]
    pairs += [((k, k), working) for k in df_parameters]
    leverage = 1 + len(parameters) + len(pairs)
    stages: list[list[tuple[Iterable[Bundle], int, int]]] = [
        [(linear_bundles(spans, k), FIRST_PREDICTOR + k, weights) for k in parameters],
        [(linear_bundles(spans, k), 1 + k, scores) for k in parameters],
        [
            (product_bundles(spans, pair), term, place)
            for term, (pair, place) in enumerate(pairs, start=1 + len(parameters))
        ],
        [(product_bundles(spans, (0, 0)), leverage, variances)],
        [(linear_bundles(spans, k), leverage, leverages) for k in parameters[1:]],
    ]
    tables = [[(*one, *rest) for bundles, *rest in stage for one in bundles] for stage in stages]
    starts = np.cumsum([0, *map(len, tables)], dtype=np.uint32)
    return np.concatenate(tables).astype(np.uint32), starts, leverage + 1


@inlined
def _clear(array: Array, start: int, stop: int) -> None:
    for k in range(start, stop):
        store(array, k, every_lane(0.0))


@inlined
def _multiply(
    bundle: Array,
    design: tuple[Array, Array, Array, Array, int],
    start: int,
    stop: int,
    tile: Array,
    ledger: Array,
    into_tile: bool,
) -> None:
    """Between one term of the tile and the ledger, by the products of slot a with slots b to e."""
    values, grid_rows, columns, until, width = design
    a, b, c, d, e = bundle[0], bundle[1], bundle[2], bundle[3], bundle[4]
    # Told that rows are never negative, the compiler drops its checks for counting from the end.
    term, row = bundle[5] * TILE - start, max(start, 0)
    while row < stop:
        end = min(until[a, row], until[b, row], until[c, row], until[d, row], until[e, row])
        end, line = min(end, stop), bundle[6] + grid_rows[a, row] * width
        at_b, at_c = line + columns[b, row], line + columns[c, row]
        at_d, at_e = line + columns[d, row], line + columns[e, row]
        of_b, of_c = load(ledger, at_b), load(ledger, at_c)
        of_d, of_e = load(ledger, at_d), load(ledger, at_e)
        if into_tile:
            for r in range(row, end):
                total = of_b * values[b, r] + of_c * values[c, r]
                total = total + of_d * values[d, r] + of_e * values[e, r]
                store(tile, term + r, load(tile, term + r) + total * values[a, r])
        else:
            for r in range(row, end):
                weight = load(tile, term + r) * values[a, r]
                of_b += weight * values[b, r]
                of_c += weight * values[c, r]
                of_d += weight * values[d, r]
                of_e += weight * values[e, r]
            # Slots of zeros come last and may share a real one's place, so they are stored first.
            store(ledger, at_e, of_e)
            store(ledger, at_d, of_d)
            store(ledger, at_c, of_c)
            store(ledger, at_b, of_b)
        row = max(end, 0)


@kernel
def _sweep(
    inputs: Annotated[Array, "float64[:, :, :]"],
    first_input: Count,
    measures: Indices,
    first_row: Count,
    last_row: Count,
    program: Count,
    values: Floats,
    grid_rows: IndexTable,
    grid_columns: IndexTable,
    until: IndexTable,
    order: Indices,
    bundles: IndexTable,
    starts: Indices,
    width: Count,
    parameters: Count,
    weights: Floats,
    variances: Floats,
    sums: Floats,
    tile: Vectors,
    ledger: Vectors,
) -> None:
    """The `inputs` start at row `first_input`. With no `program`, they are the terms themselves."""
    leverage = len(tile) - TILE
    for m in range(0, len(measures), LANES):
        _clear(ledger, 0, sums.shape[1])
        for k in range(weights.shape[1]):
            store(ledger, sums.shape[1] + k, gather(weights, m, k))
        for k in range(variances.shape[1]):
            store(ledger, sums.shape[1] + weights.shape[1] + k, gather(variances, m, k))
        for start in range(first_row, last_row, TILE):
            count = min(TILE, last_row - start)
            _clear(tile, FIRST_PREDICTOR * TILE, (FIRST_PREDICTOR + parameters) * TILE)
            _clear(tile, leverage, len(tile))
            rows = order[start : start + count]
            for k in range(len(inputs)):
                for lane in range(LANES):
                    cells = inputs[k, measures[min(m + lane, len(measures) - 1)]]
                    for r in range(count):
                        tile[k * TILE + r, lane] = cells[np.uint32(rows[r] - first_input)]
            for stage in range(PREDICTORS if program else SCORES, len(starts) - 1):
                columns = grid_columns if stage in (PRODUCTS, VARIANCES) else grid_rows
                design = values, grid_rows, columns, until, width
                into_tile = stage in (PREDICTORS, VARIANCES)
                for n in range(starts[stage], starts[stage + 1]):
                    _multiply(bundles[n], design, start, start + count, tile, ledger, into_tile)
                if stage == PREDICTORS:
                    run(program, tile, count)
                elif stage == VARIANCES:
                    # Twice half of mu's variance, times its information, held between 0 and 1.
                    for r in range(count):
                        h = 2.0 * load(tile, leverage + r) * load(tile, (1 + parameters) * TILE + r)
                        store(tile, leverage + r, if_less(h, 0.0, 0.0, if_less(1.0, h, 1.0, h)))
            total = load(ledger, 0)
            for r in range(count):
                total += load(tile, r)
            store(ledger, 0, total)
        for k in range(sums.shape[1]):
            scatter(sums, m, k, load(ledger, k))
