"""Set each penalty's variance: by REML, or to give `cs` its degrees of freedom.

REML works on the quadratic approximation of the likelihood, so it needs no pass over the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from centile.arrays import Array
from centile.solver.arrow import Covariance
from centile.terms.structure import Penalty, Structure

FREE_RIDGE = 1e-7
"""Keeps a coefficient that a measure's own rows cannot identify at zero."""

LOG_VARIANCE_LIMITS = (-25.0, 15.0)
GROWTH = 5
"""Of a slight error, while a variance that has a prior is still moving. It was found by trial."""
STILL, VANISHING = 0.01, -1.5
"""Changes of log variance."""
NODES = np.linspace(-3, 3, 25)
"""Where the prior of a shape's variance is integrated, in its own SDs."""
WIDEST_SHAPE = 1.5
"""The largest SD for a shape that is entertained. The likelihood is not quadratic beyond it."""


class Proposal(NamedTuple):
    """For each measure and penalty: a change of log variance, and the curvature behind it."""

    change: Array
    curvature: Array
    settled: Array
    """For each measure, whether no change is worth making."""


class Smoothing:
    def __init__(
        self,
        structure: Structure,
        penalties: Sequence[Penalty],
        unconditional: Sequence[int] = range(4),
    ) -> None:
        """Covariances allow for not knowing the variances of the `unconditional` parameters."""
        self.penalties = penalties
        self.dense_size, self.beyond_mu = structure.dense_size, structure.parameter_of > 0
        self.members = np.zeros((structure.size, len(penalties)))
        for index, penalty in enumerate(penalties):
            self.members[penalty.coefficients, index] = 1
        self.free = 1 - self.members.sum(axis=1)
        self.centre = 2 * np.log([penalty.prior.sd for penalty in penalties])
        width = 2 * np.array([penalty.prior.width for penalty in penalties])
        self.by_df = np.array([penalty.df is not None for penalty in penalties], dtype=bool)
        self.by_reml = (width > 0) & ~self.by_df
        self.strength = 1 / np.where(width > 0, width, np.inf) ** 2
        parameters = np.array([penalty.parameter for penalty in penalties])
        self.doubted = self.by_reml & np.isin(parameters, unconditional)
        self.shapes = np.flatnonzero(self.doubted & (parameters > 1) & (self.members.sum(0) == 1))

    def precision(self, log_variance: Array) -> Array:
        return np.exp(-log_variance) @ self.members.T + FREE_RIDGE * self.free

    def propose(
        self, log_variance: Array, coefficients: Array, covariance: Covariance, df_target: Array
    ) -> Proposal:
        """One Newton step on the restricted likelihood, taken for each variance alone."""
        p, members = self.dense_size, self.members
        precision = self.precision(log_variance)
        pull = precision * coefficients
        # The diagonal of the influence matrix F = I - precision V, and what each block of F
        # does to itself and to the coefficients. Group effects use the conditional part of V.
        influence = 1 - precision * covariance.diagonal()
        squared, absorbed = 2 * influence - 1, np.zeros_like(pull)
        for own in (one.coefficients for one in self.penalties if one.coefficients.start < p):
            block = covariance.dense[:, own, own]
            squared[:, own] += precision[:, own] ** 2 * np.einsum("mij,mij->mi", block, block)
            absorbed[:, own] = np.einsum("mij,mj->mi", block, pull[:, own])
        conditional = covariance.conditional_diagonal()
        squared[:, p:] = influence[:, p:] * (1 - precision[:, p:] * conditional)
        absorbed[:, p:] = conditional * pull[:, p:]
        edf, size, squared, absorbed = (
            np.stack([influence, pull * coefficients, squared, pull * absorbed]) @ members
        )
        edf, size = np.maximum(edf, 1e-12), np.maximum(size, 1e-300)

        # At the optimum size = edf, and this is the exact curvature. Far from it, the bounds
        # make the step behave like Fisher scoring.
        expected = np.clip(squared / edf, 1e-6, 1)
        observed = np.clip(2 * (1 - absorbed / size) - expected, expected / 3, 2)
        prior_slope = self.strength * (self.centre - log_variance)
        slope = (size - edf) / 2 + prior_slope
        curvature = edf * observed / 2 + self.strength + np.maximum(prior_slope, 0)
        change = np.log(np.clip(1 + slope / curvature, 0.05, 50)) * self.by_reml
        change = np.where(self.by_df, df_target - log_variance, change)
        change = np.clip(log_variance + change, *LOG_VARIANCE_LIMITS) - log_variance

        # A variance on its way to zero stops mattering; one that is growing may only seem to.
        idle = (np.abs(slope * change) < 2e-4) & (change < 0.05)
        settled = np.where(self.by_df, np.abs(change) < 2e-3, idle)
        return Proposal(change, curvature, settled.all(axis=1))

    def sensitivity(self, change: Array) -> Array:
        """For each measure, how much a slight error now may grow by the time that it settles.

        An error shifts where a moving variance stops. With no prior, the restricted likelihood can
        be so flat that it shifts far. A variance that is vanishing ends up the same in any case.
        """
        moving = (np.abs(change) > STILL) & (change > VANISHING)
        growth = np.where(self.strength > 0, GROWTH, np.inf)
        return np.where(moving & self.by_reml, growth, 1).max(axis=1, initial=1)

    def df_target(self, gram: Array) -> Array:
        """The log variance at which each `cs` term, taken alone, has its df under these weights."""
        target = np.zeros((len(gram), len(self.penalties)))
        for index, penalty in enumerate(self.penalties):
            if penalty.curve is None or penalty.df is None:
                continue
            of_curve = np.nan_to_num(penalty.curve.T @ gram @ penalty.curve, posinf=0, neginf=0)
            line = of_curve[:, :2, :2] * (1 + 1e-10 * np.eye(2)) + FREE_RIDGE * np.eye(2)
            beyond_line = of_curve[:, 2:, 2:] - of_curve[:, 2:, :2] @ np.linalg.solve(
                line, of_curve[:, :2, 2:]
            )
            target[:, index] = _log_variance_for(penalty.df, np.linalg.eigvalsh(beyond_line))
        return target

    def with_uncertainty(
        self, covariance: Covariance, coefficients: Array, log_variance: Array, curvature: Array
    ) -> Covariance:
        """Add what not knowing the smoothing variances contributes (Kass and Steffey, 1989)."""
        p = self.dense_size
        pull = (self.precision(log_variance) * coefficients)[:, :p, None] * self.members[:p]
        spread = self.doubted / np.sqrt(np.maximum(curvature, 0.25))
        drift = covariance.dense @ pull * spread[:, None]
        # That first-order term is nil for a shape that is shrunk to nothing, however unsure it is.
        for index in self.shapes.tolist():
            k = self.members[:, index].argmax()
            variance = covariance.dense[:, k, k]
            marginal = self._marginal_variance(
                index, coefficients[:, k], variance, log_variance[:, index]
            )
            extra = np.sqrt(np.maximum(marginal - variance, 0)) / variance
            drift[:, :, index] = covariance.dense[:, :, k] * extra[:, None]
        dense = covariance.dense + drift @ drift.mT
        return Covariance(dense, covariance.coupling, covariance.conditional)

    def _marginal_variance(
        self, index: int, mean: Array, variance: Array, log_variance: Array
    ) -> Array:
        """A lone coefficient's posterior variance, with its prior's variance integrated out.

        `mean` and `variance` are its posterior's at `log_variance`, and so give its likelihood.
        """
        information = np.maximum(1 / variance - np.exp(-log_variance), 0)[:, None]
        slope = (mean / variance)[:, None]
        priors = np.exp(self.centre[index] + NODES / np.sqrt(self.strength[index]))
        priors = np.minimum(priors, WIDEST_SHAPE**2)
        variances = 1 / (information + 1 / priors)
        means = slope * variances
        weights = softmax((np.log(variances / priors) + slope * means - NODES**2) / 2, axis=1)
        return np.vecdot(weights, variances + means**2) - np.vecdot(weights, means) ** 2


def _log_variance_for(df: float, eigenvalues: Array) -> Array:
    """Solve sum(d v / (1 + d v)) = df. It is concave in v, so Newton from below is safe."""
    d = np.maximum(eigenvalues, 1e-12)
    variance = 1 / d[:, -max(int(df) - 1, 1)] * min(df, 1) / d.shape[1]
    for _ in range(30):
        left = 1 / (1 + d * variance[:, None])
        step = (df - (1 - left).sum(axis=1)) / (d * left**2).sum(axis=1)
        variance = variance + step
        if np.all(np.abs(step) < 1e-8 * variance):
            break
    return np.log(variance)
