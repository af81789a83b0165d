"""Finish a linear SVC exactly, from a rough line.

Few rows lie near the margin, and the weight of any other is at a bound. So an interior-point method
on those few finds the line, and all the rows are then checked against it.
"""

import numpy as np
import scipy

from centile.arrays import Array

MAX_STEPS, TO_THE_BOUNDARY = 50, 0.99


def rows_near(rows: int, features: int) -> int:
    """How many to try first."""
    return min(rows, 2 * features + rows // 20 + 20)


def finished(x: Array, bounds: Array, line: Array, tolerance: float) -> Array | None:
    """The best line, or None if it was not found.

    The last column of `x` is of ones. `bounds` are the rows' costs, with their labels' signs.
    """
    signs, costs = np.sign(bounds), np.abs(bounds)
    rough = signs * (x @ line) - 1
    order = np.argsort(np.where(costs > 0, np.abs(rough), np.inf))[: np.count_nonzero(costs)]
    count = rows_near(*x.shape)
    while True:
        near, fixed = order[:count], bounds * (rough < 0)
        fixed[near] = 0
        best = _interior_point(x[near] * signs[near, None], costs[near], fixed @ x, line, tolerance)
        if count >= len(order):
            return best
        if best is not None:
            crossed = (signs * (x @ best) - 1) * np.where(rough < 0, 1, -1)
            if crossed[order[count:]].max() <= tolerance:
                return best
        count *= 2


@np.errstate(all="ignore")
def _interior_point(
    x: Array, costs: Array, pull: Array, line: Array, tolerance: float
) -> Array | None:
    """Minimise |slopes|^2 / 2 - pull @ line + costs @ max(1 - x @ line, 0), by Mehrotra's method.

    `room` is each row's weight, and what that lacks of its cost. `slack` is how far the row is
    outside the margin, and how far inside. At the minimum, the products of the two are 0.
    """
    penalised, sides = np.append(np.ones(len(line) - 1), 0), np.array([[1], [-1]])
    margins = x @ line - 1
    room = np.tile(costs / 2, (2, 1))
    slack = np.maximum(sides * margins, 0) + np.abs(margins).mean() + tolerance
    for _ in range(MAX_STEPS):
        margins, imbalance = x @ line - 1, room[0] @ x + pull - penalised * line
        gap = np.mean(room * slack)
        # libsvm's test: a row that is off the margin has its weight at the bound.
        astray = np.minimum(sides * margins, room / costs).max()
        if max(astray, np.abs(imbalance).max()) <= tolerance:
            return line
        ease = 1 / np.sum(slack / room, axis=0)
        scaled = x * np.sqrt(ease)[:, None]
        factor, failed = scipy.linalg.lapack.dpotrf(scaled.T @ scaled + np.diag(penalised))
        if failed or not np.isfinite(gap):
            return None
        aim = np.zeros_like(room)
        for _ in ("predictor", "corrector"):
            wanted = ease * (aim[0] - aim[1] - margins)
            move = scipy.linalg.lapack.dpotrs(factor, imbalance + wanted @ x)[0]
            more_room = sides * (wanted - ease * (x @ move))
            more_slack = aim - slack - slack * more_room / room
            steepest = -min((more_room / room).min(), (more_slack / slack).min())
            share = TO_THE_BOUNDARY / max(steepest, TO_THE_BOUNDARY)
            after = room + share * more_room, slack + share * more_slack
            aim = (np.mean(after[0] * after[1]) ** 3 / gap**2 - more_room * more_slack) / room
        line, (room, slack) = line + share * move, after
    return None
