"""Run a method, and run it again without any lump of outliers that its fit shows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from centile.arrays import Array
from centile.errors import counted, listing
from centile.methods.base import Stratum, Training
from centile.methods.engine import Fitted, LeftOut
from centile.methods.lumps import find_lump
from centile.terms.weights import Weights

MAX_LUMPS = 3
SIDES = {"low_lump": "low", "high_lump": "high"}
"""The reasons that such cells are left out for."""


def run_without_lumps(
    run: Callable[[Training], Fitted], training: Training, by: str | None
) -> Fitted:
    fitted, found, kept = run(training), list[LeftOut](), training
    while len(found) < MAX_LUMPS and (residuals := fitted.residuals) is not None:
        if not (lump := find_lump(residuals, kept.weights)):
            break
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
