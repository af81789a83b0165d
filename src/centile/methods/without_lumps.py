"""Run a method, and run it again without any lump of outliers that its fit shows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from centile.arrays import Array
from centile.distributions.regression import Regression, predict_panels
from centile.errors import counted, listing
from centile.methods.auto import SUSPECT_RESIDUAL
from centile.methods.base import Stratum, Training
from centile.methods.engine import Fitted, LeftOut
from centile.methods.lumps import FARTHEST, find_lump
from centile.methods.regression import Problem
from centile.parallel import Workers, slices
from centile.solver.design import Design
from centile.terms.variables import Covariates, row_count, take
from centile.terms.weights import Weights

MAX_LUMPS = 3
SIDES = {"low_lump": "low", "high_lump": "high"}
"""The reasons that such cells are left out for."""


def run_without_lumps(
    run: Callable[[Training], Fitted], training: Training, by: str | None, workers: Workers
) -> Fitted:
    fitted, found, kept = run(training), list[LeftOut](), training
    while len(found) < MAX_LUMPS and (
        lump := find_lump(_residuals(fitted, kept, by, workers), kept.weights)
    ):
        values = np.hstack([kept.values(block)[lump.rows] for block in kept.blocks()])
        rows, columns = np.nonzero(~np.isnan(values := values[:, lump.measures]))
        reasons = np.where(lump.low, *SIDES)[columns]
        cells = LeftOut(lump.rows[rows], lump.measures[columns], values[rows, columns], reasons)
        found.append(cells)
        fitted = run(kept := _without(kept, cells))
    if not found:
        return fitted
    cells = LeftOut(*map(np.concatenate, zip(*found, strict=True)))
    strata = (
        _counted_in(stratum, cells, np.isin(cells.rows, rows))
        for stratum, rows in zip(fitted.strata, training.strata(by), strict=True)
    )
    left_out = LeftOut(*map(np.concatenate, zip(fitted.left_out, cells, strict=True)))
    return fitted._replace(strata=tuple(strata), left_out=left_out)


def _residuals(fitted: Fitted, training: Training, by: str | None, workers: Workers) -> Array:
    """(y - mu) / sigma. Unlike z, it is not drawn in by a tail that has absorbed a lump."""
    residuals = np.zeros((row_count(training.covariates), training.measures), np.float32)

    @np.errstate(all="ignore")
    def fill(
        stratum: Stratum, rows: Array, people: Covariates, design: Design, block: slice
    ) -> None:
        norm, y = stratum.norm, training.values(block)[rows if by else slice(None)]
        assert isinstance(norm, Regression)
        if fitted.preparation.steps or fitted.preparation.fences:
            y = fitted.preparation.reference_values(people, block, y)[0]
        ok = stratum.statistics.status[block] == "ok"
        for run, tile in predict_panels(norm.family, design, norm.estimates[block], "none", False):
            u = ((tile.scale.forward(y[run]) - tile.eta[0]) * np.exp(-tile.eta[1])).astype("f4")
            u[np.isnan(u) | ~ok] = 0
            residuals[rows[run] if by else run, block] = u.clip(-FARTHEST, FARTHEST)

    for stratum, rows in zip(fitted.strata, training.strata(by), strict=True):
        assert isinstance(stratum.norm, Regression)
        assert isinstance(fitted.setup, Problem)
        people = take(training.covariates, rows)
        design = Design(stratum.norm.structure, people, False) if by else fitted.setup.design
        blocks = slices(training.measures, design.block_size)
        workers.map(partial(fill, stratum, rows, people, design), blocks)
    # What the fit left out for another cause than being far, such as a flat site, is no evidence.
    unused = fitted.left_out.rows, fitted.left_out.measures
    residuals[unused] *= np.abs(residuals[unused]) > SUSPECT_RESIDUAL
    return residuals


def _without(training: Training, cells: LeftOut) -> Training:
    def values(block: slice) -> Array:
        y, inside = training.values(block), (cells.measures >= block.start)
        inside &= cells.measures < block.stop
        y[cells.rows[inside], cells.measures[inside] - block.start] = np.nan
        return y

    return training._replace(values=values)


def _counted_in(stratum: Stratum, cells: LeftOut, own: Array) -> Stratum:
    statistics = stratum.statistics
    left_out, details = statistics.left_out.copy(), statistics.details.tolist()
    for reason, side in SIDES.items():
        counts = np.bincount(cells.measures[own & (cells.reasons == reason)], None, len(details))
        left_out += counts
        for k in np.flatnonzero(counts):
            words = f"a lump of {counted(counts[k], f'{side} value')}"
            details[k] = "; ".join(filter(None, [details[k], words]))
    statistics = replace(statistics, left_out=left_out, details=np.array(details))
    return replace(stratum, statistics=statistics)


def lump_summary(cells: LeftOut, names: Sequence[str], weights: Weights) -> list[tuple[str, Array]]:
    """For each side that has a lump: what was left out, in words with no IDs, and its rows."""
    found = []
    for reason, side in SIDES.items():
        if (own := cells.reasons == reason).any():
            rows, measures = np.unique(cells.rows[own]), np.unique(cells.measures[own])
            people = counted(weights.take(rows).count(len(rows)), "person", "people")
            named = listing(names[k] for k in measures)
            found.append((f"a lump of {people} with {side} values of {named}", rows))
    return found
