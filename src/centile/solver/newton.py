"""Maximise the penalised likelihood of a block of measures, over all parameters jointly.

Each measure follows its own path, with its own step length, damping and smoothing, and leaves the
block when it converges. So no measure's result depends on the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.solver.arrow import Arrow, Covariance
from centile.solver.smoothing import Smoothing

MAX_PASSES = 200
TOLERANCE = 1e-4
"""On the Newton decrement: the step left to take is then under 0.01 standard errors."""
LONGEST_STEP = 1.0
"""In any coefficient of sigma, nu or tau, whose quadratic approximation holds only so far."""


@dataclass(frozen=True)
class Expansion(PerMeasure):
    """The log likelihood to second order around `coefficients`."""

    coefficients: Array
    log_likelihood: Array
    score: Array
    information: Arrow
    df_target: Array
    reml_gradient: Array
    """What integrating mu out adds to the score, as REML does: leverage times log spread.

    Without it, sigma can shrink to nothing around a few people whom mu passes through.
    """


Evaluate = Callable[[Array, Array, Covariance | None], Expansion]
"""The log likelihood's expansion for some of the measures, at their coefficients.

After the first pass it also gets the coefficients' latest covariance, which REML needs.
"""


class Start(NamedTuple):
    coefficients: Array
    log_variance: Array


@dataclass(frozen=True)
class Solution(PerMeasure):
    coefficients: Array
    covariance: Covariance
    log_variance: Array
    edf: Array
    """The effective degrees of freedom of each coefficient."""
    log_likelihood: Array
    converged: Array
    passes: Array
    plain_dense: Array
    """The dense covariance if the smoothing variances were known."""


@dataclass(frozen=True)
class _Search(PerMeasure):
    """Where each unfinished measure stands."""

    index: Array
    at: Expansion
    log_variance: Array
    step: Array
    fresh: Array
    """Whether the last step was accepted, so that a new one is due."""
    last_change: Array
    reach: Array
    """The share of each proposed change of log variance that is taken."""
    pace: Array
    """The share of each Fisher scoring step that is taken."""


@np.errstate(all="ignore")
def maximise(
    evaluate: Evaluate,
    prior: Smoothing,
    start: Start,
    *,
    min_passes: int = 1,
    max_passes: int | None = None,
    fisher_scoring: bool = False,
) -> Solution:
    """The solver holds no data, and knows them only through `evaluate`.

    `fisher_scoring` says that its curvature is the expected information, and not the observed.
    Steps that overflow are simply rejected.
    """
    coefficients, log_variance = start
    measures, max_passes = len(coefficients), min(max_passes or MAX_PASSES, MAX_PASSES)
    search = _Search(
        index=np.arange(measures),
        at=evaluate(np.arange(measures), coefficients.copy(), None),
        log_variance=log_variance.copy(),
        step=np.zeros_like(coefficients),
        fresh=np.ones(measures, dtype=bool),
        last_change=np.zeros_like(log_variance),
        reach=np.ones_like(log_variance),
        pace=np.ones(measures),
    )
    solutions, order = [], []
    for passes in range(1, max_passes + 1):
        at = search.at
        covariance, step, decrement, definite = _newton_step(at, prior, search.log_variance)
        proposal = prior.propose(
            search.log_variance, at.coefficients + step, covariance, at.df_target
        )
        converged = definite & proposal.settled & (decrement < TOLERANCE) & (passes >= min_passes)
        done = converged | ~np.isfinite(at.log_likelihood) | (passes == max_passes)
        change = proposal.change
        if done.any():
            order.append(search.index[done])
            state = search[done], covariance[done], step[done], proposal.curvature[done]
            solutions.append(_finish(prior, *state, converged[done], passes))
            if done.all():
                break
            search, covariance = search[~done], covariance[~done]
            step, change, definite = step[~done], change[~done], definite[~done]

        step = _resmooth(search, prior, change, step, search.fresh & definite)
        longest = np.abs(step[:, prior.beyond_mu]).max(axis=1, keepdims=True)
        step *= LONGEST_STEP / np.maximum(longest, LONGEST_STEP)
        if fisher_scoring:
            # Expected curvature can be far below the observed, and full steps then swing for ever.
            back = np.vecdot(step, search.step) < -0.3 * np.vecdot(search.step, search.step)
            search.pace[search.fresh] *= np.where(back, 0.5, 1.15)[search.fresh]
            step *= np.minimum(search.pace, 1, out=search.pace)[:, None]
        step = np.where(search.fresh[:, None], step, search.step / 3)
        reached = search.at.coefficients + step
        trial = evaluate(search.index, reached, covariance)
        penalty = prior.precision(search.log_variance) * (reached - step / 2)
        gain = trial.log_likelihood - search.at.log_likelihood
        accepted = gain + np.vecdot(search.at.reml_gradient - penalty, step) > -1e-7
        if fisher_scoring and passes > 1:
            # Leverage lags a pass behind, and can swing with sigma unless it is damped.
            trial.reml_gradient[...] = (trial.reml_gradient + search.at.reml_gradient) / 2
        if not accepted.all():
            trial[~accepted] = search.at[~accepted]
        search = replace(search, at=trial, step=step, fresh=accepted)
    return Solution.concatenate(solutions)[np.argsort(np.concatenate(order))]


def _newton_step(
    at: Expansion, prior: Smoothing, log_variance: Array
) -> tuple[Covariance, Array, Array, Array]:
    """The covariance, the step, its decrement, and where the Hessian needed no repair."""
    precision = prior.precision(log_variance)
    covariance, definite = _inverse(at.information, precision)
    broken = ~definite & np.isfinite(at.log_likelihood)
    if broken.any():
        covariance[broken] = _damped_inverse(at.information[broken], precision[broken])
    slope = at.score + at.reml_gradient - precision * at.coefficients
    step = covariance.times(slope)
    return covariance, step, np.vecdot(step, slope), definite


def _inverse(information: Arrow, ridge: Array) -> tuple[Covariance, Array]:
    from centile.solver.cholesky import inverse  # Only a fit waits for the compiler.

    return inverse(information, ridge)


def _damped_inverse(information: Arrow, precision: Array) -> Covariance:
    """Levenberg-Marquardt: inflate the diagonal until the matrix is safely positive definite."""
    scale = np.abs(information.diagonal()) + 1
    damping = np.full((len(scale), 1), 1e-3)
    for _ in range(20):
        definite = _inverse(information, precision + damping * scale)[1]
        if definite.all():
            break
        damping[~definite] *= 5
    return _inverse(information, precision + 2 * damping * scale)[0]


def _resmooth(
    search: _Search, prior: Smoothing, change: Array, step: Array, allowed: Array
) -> Array:
    """Move the variances, in place, and return the Newton step under the new ones."""
    # A variance that swings back and forth takes ever smaller steps.
    swings = change * search.last_change < -0.5 * search.last_change**2
    reach = np.where(swings, np.maximum(search.reach / 2, 0.03), np.minimum(search.reach * 1.3, 1))
    if not (allowed.any() and change.any()):
        return step
    log_variance = search.log_variance + reach * change
    _, new_step, _, definite = _newton_step(search.at, prior, log_variance)
    moved = allowed & definite
    search.log_variance[moved], search.last_change[moved] = log_variance[moved], change[moved]
    search.reach[moved] = reach[moved]
    # A variance that would leave no maximum nearby approaches more slowly.
    search.reach[allowed & ~definite] /= 4
    return np.where(moved[:, None], new_step, step)


def _finish(
    prior: Smoothing,
    search: _Search,
    covariance: Covariance,
    step: Array,
    curvature: Array,
    converged: Array,
    passes: int,
) -> Solution:
    at, precision = search.at, prior.precision(search.log_variance)
    # The last step is never checked against the data, so it is taken only where it is short.
    step = step * (np.abs(step).max(axis=1, keepdims=True) < 0.05)
    coefficients = at.coefficients + step
    gain = np.vecdot(step, at.score - at.reml_gradient + precision * coefficients) / 2
    return Solution(
        coefficients,
        prior.with_uncertainty(covariance, coefficients, search.log_variance, curvature),
        search.log_variance,
        1 - precision * covariance.diagonal(),
        at.log_likelihood + gain,
        converged,
        np.full(len(step), passes),
        covariance.dense,
    )
