"""The learners of a prediction and their metrics, for many sets of targets at once."""

import numpy as np

from centile.analysis.clinical.margin import finished, rows_near
from centile.arrays import Array, column_means, zero_filled

COST = 1.0
TOLERANCE, FEWEST_STEPS, MAX_STEPS, STEPS_A_CHECK = 1e-3, 80, 20_000, 10
RELAXATION = 1.7
FALSE_POSITIVES = np.linspace(0, 1, 101)


class Fold:
    """Features scaled by the training rows alone, along those rows' principal axes."""

    def __init__(self, features: Array, training: Array, test: Array) -> None:
        self.converged = True
        """Whether every SVC so far reached the tolerance."""
        deviations = features - column_means(features[training])
        sd = np.sqrt(column_means(deviations[training] ** 2))
        scaled = zero_filled(deviations / np.where(sd > 0, sd, np.inf))
        x = scaled[training]
        wide = x.shape[1] > len(x)
        variances, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
        kept = np.flatnonzero(variances > 1e-9 * max(variances[-1], 1))[::-1]
        self.variances, vectors = variances[kept], vectors[:, kept]
        axes = x.T @ vectors / np.sqrt(self.variances) if wide else vectors
        self.training, self.test = x @ axes, scaled[test] @ axes

    def ridge(self, targets: Array, components: int, penalty: float = 1.0) -> Array:
        """Predictions for the test rows, from (training rows, sets) of targets."""
        mean, shrunk = targets.mean(axis=0), self.variances[:components, None] + penalty
        weights = self.training[:, :components].T @ targets / shrunk
        return mean + self.test[:, :components] @ weights

    def svc(self, signs: Array, importance: Array | float = 1.0) -> Array:
        """Decision values for the test rows, up to a constant, from labels of -1 and 1.

        This solves libsvm's dual by ADMM: each step is one product that all the sets share. With
        many rows its last digits come slowly, so those sets are then finished one by one.
        """
        rows, features = self.training.shape
        # The classes weigh the same in all. Otherwise, with few patients, the best line is none.
        cases, controls = _shares(signs, importance)
        bounds = np.ascontiguousarray((COST * rows / 2 * (cases - controls)).T)
        x = np.column_stack([self.training, np.ones(rows)])
        # Go on until the steps have cost about as much as finishing would.
        worth = (rows_near(*x.shape) * features**2 + 5e6) * 6 / (rows * (features + 20))
        lines, unfinished = self._admm(x, bounds, int(min(max(worth, FEWEST_STEPS), MAX_STEPS)))
        for k in unfinished:
            if (line := finished(x, bounds[k], lines[k], TOLERANCE)) is None:
                self.converged = False
            else:
                lines[k] = line
        return self.test @ lines[:, :-1].T

    def _admm(self, x: Array, bounds: Array, steps: int) -> tuple[Array, Array]:
        """Each set's slopes and intercept, and the sets that have not reached the tolerance."""
        # The fewer the features, the more weights end at their bounds, which longer steps suit.
        shape = len(self.variances) / len(x)
        rate = 1 + min(20 * shape, 2) + 22 * shape**1.5
        # The features are centred, so the intercept's part keeps the weights' sum at zero.
        shrink = 1 / np.append(self.variances + rate, len(x)).astype(np.float32)
        # Single precision is twice as fast, and far finer than the tolerance.
        x, bounds = x.astype(np.float32), bounds.astype(np.float32)
        low, high, pull = np.minimum(bounds, 0), np.maximum(bounds, 0), np.sign(bounds) / rate
        lines = np.zeros((len(bounds), x.shape[1]))
        moving: Array = np.arange(len(bounds))
        state: Array = np.zeros_like(bounds)
        for _ in range(steps // STEPS_A_CHECK):
            free, step = np.empty_like(state), np.empty_like(state)
            for _ in range(STEPS_A_CHECK):
                np.minimum(np.maximum(state, low, out=free), high, out=free)
                np.subtract(free, state, out=step)
                step += pull
                free += step
                line = free @ x * shrink
                step -= np.matmul(line, x.T, out=free)
                state += np.multiply(step, RELAXATION, out=free)
            lines[moving] = rate * line
            going = max(rate, 10) * np.abs(step).max(axis=1) > TOLERANCE
            if not going.all():
                moving, state, pull, low, high = (
                    part[going] for part in (moving, state, pull, low, high)
                )
            if not len(moving):
                break
        return lines, moving


def _shares(signs: Array, importance: Array | float) -> tuple[Array, Array]:
    """Each person's share of the cases' weight, and of the controls'."""
    cases, controls = importance * (signs > 0), importance * (signs < 0)
    return cases / cases.sum(axis=0), controls / controls.sum(axis=0)


def auc(decisions: Array, signs: Array, importance: Array | float = 1.0) -> Array:
    """For each column, the chance that a case scores above a control."""
    order = np.argsort(decisions, axis=0)
    cases, controls, ordered = (
        np.take_along_axis(part, order, axis=0) for part in (*_shares(signs, importance), decisions)
    )
    so_far, rises = controls.cumsum(axis=0), np.diff(ordered, axis=0) > 0
    # Those who tie share the controls' weight below the first of them, and through the last.
    first, last = (np.pad(rises, (ends, (0, 0)), constant_values=True) for ends in ((1, 0), (0, 1)))
    below = np.maximum.accumulate((so_far - controls) * first)
    through = np.minimum.accumulate(np.where(last, so_far, 1)[::-1])[::-1]
    return np.asarray(np.sum(cases * (below + through) / 2, axis=0))


def roc(decisions: Array, signs: Array, importance: Array) -> Array:
    """Of one set: the sensitivity at each of FALSE_POSITIVES."""
    (cases, controls), order = _shares(signs, importance), np.argsort(-decisions)
    allowed = np.searchsorted(controls[order].cumsum(), FALSE_POSITIVES + 1e-9)
    return cases @ (decisions[:, None] > np.append(decisions[order], -np.inf)[allowed])
