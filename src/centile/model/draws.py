"""Draws of a fit's coefficients, for intervals of its median's slope and peak.

Smoothing flattens a curve, and that biases its slope far more than its height. So the draws are
centred on the fit with its estimated bias taken out, and have that estimate's larger variance.
"""

from dataclasses import replace

import numpy as np

from centile.arrays import Array
from centile.distributions.base import Predicts
from centile.distributions.hurdle import Hurdle
from centile.distributions.regression import Estimates, Regression
from centile.solver.arrow import Covariance

DRAWS = 1_000
PRIOR_KEPT = 0.2
"""Of the variance that comes from the penalty and not from the data. It belongs to fine wiggles,
which hardly move a curve but rule its slope, and smooth truths have few of them."""
BIAS_DOUBT = 0.5
"""The estimate of the bias is itself smoothed. This share of its square is added as variance."""


def with_draws(norm: Predicts, measure: Array) -> Predicts:
    """A norm whose measures are one measure's fit, and then the draws."""
    # Each measure starts afresh, so that it does not matter which others were asked for.
    rng = np.random.default_rng(0)

    def drawn(part: Predicts) -> Regression:
        assert isinstance(part, Regression)
        return replace(part, estimates=_draws(part.estimates[measure], rng))

    return Hurdle(drawn(norm.share), drawn(norm.size)) if isinstance(norm, Hurdle) else drawn(norm)


def corrected(coefficients: Array, covariance: Array, precision: Array) -> tuple[Array, Array]:
    """What undoes the pull of the prior, and the covariance of the coefficients once it is added.

    With covariance V and prior precision S, the bias is -V S b, and V - V S V is the variance
    over repeated samples.
    """
    pull = covariance * precision
    correction, undone = pull @ coefficients, np.eye(len(pull)) + pull
    variance = undone @ (covariance - (1 - PRIOR_KEPT) * pull @ covariance) @ undone.T
    return correction, variance + BIAS_DOUBT * np.outer(correction, correction)


def _draws(fit: Estimates, rng: np.random.Generator) -> Estimates:
    covariance, size = fit.covariance, fit.covariance.dense.shape[1]
    precision = fit.precision[0] if fit.precision.size else np.zeros(size)
    correction, variance = corrected(fit.coefficients[0, :size], covariance.dense[0], precision)

    def mirrored(roots: Array) -> Array:
        """Pairs of opposite errors keep the draws centred."""
        errors = roots @ rng.standard_normal((*roots.shape[:-1], DRAWS // 2))
        return np.concatenate([errors, -errors], axis=-1)

    dense = correction[:, None] + mirrored(_root(variance))
    within = mirrored(_root(covariance.conditional[0].transpose(2, 0, 1))).swapaxes(0, 1)
    errors = np.vstack([dense, within.reshape(-1, DRAWS) - covariance.coupling[0] @ dense]).T
    coefficients = fit.coefficients + np.vstack([0 * errors[:1], errors])
    scale, unused = fit.scale[np.zeros(1 + DRAWS, dtype=np.intp)], np.zeros((1 + DRAWS, 0))
    return Estimates(scale, coefficients, Covariance(unused, unused, unused), unused)


def _root(matrices: Array) -> Array:
    """The symmetric one, which a singular covariance has too."""
    variances, directions = np.linalg.eigh(matrices.astype(float))
    return np.asarray(directions * np.sqrt(variances.clip(0))[..., None, :] @ directions.mT)
