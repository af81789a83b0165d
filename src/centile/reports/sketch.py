"""Small centile charts as SVG paths, which are far quicker and lighter than figures."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from centile.arrays import Array, round_numbers
from centile.distributions.bounded import Bounds
from centile.errors import number
from centile.model.curves import LOG_AGE_TICKS, on_log_age, spread_ages
from centile.model.statuses import cell_status
from centile.model.submodel import Submodel
from centile.terms.variables import AGE

LEFT, RIGHT, TOP, BOTTOM = 44, 222, 6, 104
"""The edges of the plot, in a picture that is 250 by 124."""
POINTS, POINTS_FOR_STEPS = 25, 90
LABEL_HEIGHT = 8
MIN_IN_A_BAND = 40
"""With fewer people than this near an age, not one is expected under the 2.5th centile."""


class Sketch(NamedTuple):
    bands: list[str]
    curves: list[tuple[str, str, int]]
    """Each one's path, label, and the height of that."""
    thin: list[tuple[int, int]]
    """The left and width of each stretch of ages that the reference covers thinly."""
    ages: list[tuple[int, str]]
    values: list[tuple[int, str]]
    visits: list[tuple[float, float]]


def thin_stretches(submodel: Submodel, measure: int) -> list[tuple[float, float]]:
    if not len(counts := submodel.age_counts(measure)):
        return []
    edges = submodel.age.edges(len(counts))
    edges[[0, -1]] = submodel.age.low, submodel.age.high
    changes = np.diff(np.r_[0, counts < MIN_IN_A_BAND, 0])
    return list(zip(edges[changes > 0], edges[changes < 0], strict=True))


def sketches(
    submodel: Submodel,
    measures: Array,
    held: Mapping[str, float],
    span: tuple[float, float],
    centiles: Array,
    visits: tuple[Array, Array] | None = None,
    ranges: Array | None = None,
) -> list[Sketch | None]:
    """`visits` are a person's ages and (visits, measures) z. Each is drawn at that z, so it lies
    beyond a curve exactly when its centile does. `ranges` are the (measures, 2) values to show.
    """
    visit_ages, visit_z = visits or (np.zeros(0), np.zeros((0, len(measures))))
    bounds = Bounds.none(len(measures)) if submodel.bounds is None else submodel.bounds[measures]
    count = POINTS_FOR_STEPS if bounds.step.any() else POINTS
    ages = np.concatenate([spread_ages(*span, count), visit_ages])
    covariates = {name: np.full(len(ages), value) for name, value in held.items()} | {AGE: ages}
    z = np.vstack([np.zeros((count, len(measures))), visit_z])
    distribution = submodel.predict(covariates, measures)
    curves = distribution.bands(centiles).swapaxes(0, 1)
    points = distribution.quantile(np.nan_to_num(z)) + 0 * z
    curves[..., cell_status(submodel, measures, covariates, np.zeros(len(ages))) != 0] = np.nan

    def across(age: Array | float) -> Array:
        scale = np.log1p if on_log_age(*span) else np.asarray
        return np.asarray(np.interp(scale(np.clip(age, *span)), scale(span), (LEFT, RIGHT)))

    order, x = np.argsort(ages), across(ages)
    marks = LOG_AGE_TICKS if on_log_age(*span) else round_numbers(*span, 5)
    ticks = [(int(across(a)), f"{a:g}") for a in marks if span[0] <= a <= span[1]]

    def sketch(k: int) -> Sketch | None:
        edges = across(np.reshape(thin_stretches(submodel, measures[k]), (-1, 2)))
        thin = [(int(a), int(b - a)) for a, b in edges.tolist() if b - a >= 1]
        visit_y = points[count:, k]
        return _sketch(
            x[order],
            curves[:, :, order, k],
            centiles,
            x[count:],
            visit_y,
            thin,
            ticks,
            bounds[k : k + 1],
            None if ranges is None else ranges[k],
        )

    return list(map(sketch, range(len(measures))))


def _sketch(
    x: Array,
    curves: Array,
    centiles: Array,
    visit_x: Array,
    visit_y: Array,
    thin: list[tuple[int, int]],
    ages: list[tuple[int, str]],
    bounds: Bounds,
    reach: Array | None,
) -> Sketch | None:
    known, scored = np.isfinite(curves[:, 0]).all(axis=0), np.isfinite(visit_y)
    if not known.any():
        return None
    # A curve stops at ages that the reference does not support, and starts again after them.
    runs = np.split(np.arange(known.sum()), np.flatnonzero(np.diff(np.flatnonzero(known)) > 1) + 1)
    x, curves, visit_y = x[known], curves[..., known], visit_y[scored]
    shown = np.concatenate([curves[:, 0].ravel() if reach is None else reach, visit_y])
    margin = 0.12 * np.ptp(shown) or 1
    limits = shown.min() - margin, shown.max() + margin
    y = np.interp(curves, limits, (BOTTOM, TOP))

    def path(xs: Array, ys: Array) -> str:
        if bounds.step[0]:
            # The curve jumps between whole values, and only its corners need be drawn.
            jumps = np.flatnonzero(np.diff(ys))
            xs = np.r_[xs[0], ((xs[jumps] + xs[jumps + 1]) / 2).repeat(2), xs[-1]]
            ys = ys[np.r_[0, jumps + 1]].repeat(2)
        return "M" + " ".join(
            f"{a:.0f} {b:.1f}" for a, b in zip(xs.tolist(), ys.tolist(), strict=True)
        )

    bands = [
        "".join(f"{path(x[r], low[r])} {path(x[r][::-1], high[r][::-1])[1:]}" for r in runs)
        for _, low, high in y
        if np.isfinite(low + high).all()
    ]
    # Curves may end together, as at a bound, and their labels are then stacked.
    gaps = LABEL_HEIGHT * np.arange(len(centiles))
    heights = np.maximum(np.minimum.accumulate(y[:, 0, -1] + gaps), TOP + gaps[-1]) - gaps
    lines = [
        ("".join(path(x[r], curve[0, r]) for r in runs), f"{c:g}", round(height))
        for c, curve, height in zip(centiles, y, heights, strict=True)
    ]
    values = [
        (round(np.interp(v, limits, (BOTTOM, TOP))), number(v, 4))
        for v in round_numbers(*limits, 5)
        if not bounds.outside(v) and not (bounds.step[0] >= 1 and v % 1)
    ]
    visits = zip(
        visit_x[scored].round(), np.interp(visit_y, limits, (BOTTOM, TOP)).round(1), strict=True
    )
    return Sketch(bands, lines, thin, ages, values, [(float(a), float(b)) for a, b in visits])
