"""The learners of a prediction and their metrics, for many sets of targets at once."""

import numpy as np

from centile.arrays import Array, column_means

COST = 1.0
TOLERANCE, MAX_STEPS, STEPS_A_CHECK = 1e-3, 20_000, 10
RELAXATION = 1.7
FALSE_POSITIVES = np.linspace(0, 1, 101)


class Fold:
    """Features scaled by the training rows alone, along those rows' principal axes."""

    def __init__(self, features: Array, training: Array, test: Array) -> None:
        self.converged = True
        """Whether every SVC so far reached the tolerance."""
        deviations = features - column_means(features[training])
        sd = np.sqrt(column_means(deviations[training] ** 2))
        scaled = np.nan_to_num(deviations / np.where(sd > 0, sd, np.inf))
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

        This solves libsvm's dual by ADMM: each step is one product that all the sets share.
        """
        rows, sets = signs.shape
        # The fewer the features, the more weights end at their bounds, which longer steps suit.
        rate = 3 + 22 * (len(self.variances) / rows) ** 1.5
        # Single precision is twice as fast, and far finer than the tolerance.
        x, signs = self.training.astype(np.float32), signs.astype(np.float32)
        shrunk = x / (self.variances + rate).astype(np.float32)
        # The classes weigh the same in all. Otherwise, with few patients, the best line is none.
        cases, controls = _shares(signs, importance)
        bounds = (COST * rows / 2 * (cases - controls)).astype(np.float32)
        low, high = np.minimum(bounds, 0), np.maximum(bounds, 0)
        weights, pull = np.zeros((self.training.shape[1], sets)), signs / rate
        moving: Array = np.arange(sets)
        state: Array = np.zeros_like(signs)
        for _ in range(MAX_STEPS // STEPS_A_CHECK):
            for _ in range(STEPS_A_CHECK):
                inside = np.minimum(np.maximum(state, low), high)
                free = 2 * inside - state + pull
                # The features are centred, so taking out the mean keeps the weights' sum at zero.
                free -= x @ (shrunk.T @ free) + free.sum(axis=0) / rows
                step = free - inside
                state += RELAXATION * step
            weights[:, moving] = self.training.T @ free
            going = max(rate, 10) * np.abs(step).max(axis=0) > TOLERANCE
            if not going.any():
                break
            if not going.all():
                moving, state, pull, low, high = (
                    part[..., going] for part in (moving, state, pull, low, high)
                )
        else:
            self.converged = False
        return self.test @ weights


def _shares(signs: Array, importance: Array | float) -> tuple[Array, Array]:
    """Each person's share of the cases' weight, and of the controls'."""
    cases, controls = importance * (signs > 0), importance * (signs < 0)
    return cases / cases.sum(axis=0), controls / controls.sum(axis=0)


def auc(decisions: Array, signs: Array, importance: Array | float = 1.0) -> Array:
    """For each column, the chance that a case scores above a control."""
    from scipy.stats import rankdata

    cases, controls = _shares(signs, importance)
    in_order = np.take_along_axis(controls, np.argsort(decisions, axis=0), axis=0)
    so_far = np.pad(in_order.cumsum(axis=0), ((1, 0), (0, 0)))
    below, not_above = (
        np.take_along_axis(so_far, rankdata(decisions, tie, axis=0).astype(int) - own, axis=0)
        for tie, own in (("min", 1), ("max", 0))
    )
    return np.asarray(np.sum(cases * (below + not_above) / 2, axis=0))


def roc(decisions: Array, signs: Array, importance: Array) -> Array:
    """Of one set: the sensitivity at each of FALSE_POSITIVES."""
    (cases, controls), order = _shares(signs, importance), np.argsort(-decisions)
    allowed = np.searchsorted(controls[order].cumsum(), FALSE_POSITIVES + 1e-9)
    return cases @ (decisions[:, None] > np.append(decisions[order], -np.inf)[allowed])
