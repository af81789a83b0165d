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
lazy from centile.solver.cholesky import solve  # Only a fit waits for the compiler.

MAX_PASSES = 200
TOLERANCE = 1e-4
"""On the Newton decrement: the step left to take is then under 0.01 standard errors."""
LONGEST_STEP = 1.0
"""In any coefficient of sigma, nu or tau, whose quadratic approximation holds only so far."""
LEAST_SLIP = 0.005
"""One pass may bear the quadratic approximation out by luck, so none is trusted beyond this."""
SHORT_STEP = 0.05
"""No longer step, in any coefficient, is taken without checking it against the data."""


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
    """How many steps were taken, with or without a pass over the data."""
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
    drift: Array
    """How far the coefficients have moved since the last pass, in standard errors."""
    slip: Array
    """By what share of the way to the last pass the quadratic approximation missed its result."""
    leeway: Array


@dataclass(frozen=True)
class _Newton(PerMeasure):
    covariance: Covariance
    step: Array
    decrement: Array
    definite: Array
    """Whether the Hessian needed no repair."""


@dataclass(frozen=True)
class _Ending(PerMeasure):
    """Where each finished measure stopped."""

    index: Array
    log_variance: Array
    curvature: Array
    coefficients: Array
    log_likelihood: Array
    score: Array
    """Less REML's part."""
    newton: _Newton
    converged: Array
    passes: Array


@np.errstate(all="ignore")
def maximise(
    evaluate: Evaluate,
    prior: Smoothing,
    start: Start,
    *,
    min_passes: int = 1,
    max_passes: int | None = None,
    fisher_scoring: bool = False,
    leeway: Array | float = 0.0,
) -> Solution:
    """The solver holds no data, and knows them only through `evaluate`.

    `fisher_scoring` says that its curvature is the expected information, and not the observed.
    Steps that overflow are simply rejected. A measure steps with no pass over the data while the
    error that this is expected to bring, in standard errors, is within its `leeway`.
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
        drift=np.zeros(measures),
        slip=np.full(measures, np.inf),
        leeway=np.broadcast_to(leeway, measures),
    )
    endings = list[_Ending]()
    newton = _newton_step(search.at, prior, search.log_variance)
    for passes in range(1, max_passes + 1):
        at = search.at
        change, curvature, settled = prior.propose(
            search.log_variance, at.coefficients + newton.step, newton.covariance, at.df_target
        )
        sound = newton.definite & (passes >= min_passes)
        converged = sound & settled & (newton.decrement < TOLERANCE)
        done = converged | ~np.isfinite(at.log_likelihood) | (passes == max_passes)
        if done.any():
            ending = _Ending(
                index=search.index,
                log_variance=search.log_variance,
                curvature=curvature,
                coefficients=at.coefficients,
                log_likelihood=at.log_likelihood,
                score=at.score - at.reml_gradient,
                newton=newton,
                converged=converged,
                passes=np.full(len(done), passes),
            )
            endings.append(ending[done])
            if done.all():
                break
            search, newton = search[~done], newton[~done]
            change, sound = change[~done], sound[~done]

        # A step with no pass goes on from the covariance ahead, which is otherwise not needed.
        room = search.leeway / (search.slip * prior.sensitivity(change)) - search.drift
        near = sound & search.fresh & (np.sqrt(newton.decrement) < room)
        ahead = _resmooth(search, prior, change, newton, invert=bool(near.any()))
        _choose_step(search, prior, ahead.step, fisher_scoring)
        drift = search.drift + (length := np.sqrt(ahead.decrement))
        near &= (length < room) & (np.abs(search.step).max(axis=1) < SHORT_STEP)
        damped = fisher_scoring and passes > 1
        if near.any():
            _extrapolate(search, prior, ahead, near)
            if not near.all():
                far = _after_pass(evaluate, prior, search[~near], newton.covariance[~near], damped)
                search.at[~near], search.fresh[~near] = far.at, far.fresh
                ahead[~near] = _newton_step(far.at, prior, far.log_variance)
            newton = ahead
        else:
            search = _after_pass(evaluate, prior, search, newton.covariance, damped)
            newton = _newton_step(search.at, prior, search.log_variance)
        search.slip[:] = np.where(
            near, search.slip, np.maximum(np.sqrt(newton.decrement) / drift, LEAST_SLIP)
        )
        search.drift[:] = np.where(near, drift, search.drift * ~search.fresh)
    ending = _Ending.concatenate(endings)
    return _finish(prior, ending[np.argsort(ending.index)])


def _choose_step(search: _Search, prior: Smoothing, step: Array, fisher_scoring: bool) -> None:
    """In place: Newton's step within its limits, or a third of a step that was rejected."""
    longest = np.abs(step[:, prior.beyond_mu]).max(axis=1, keepdims=True)
    step = step * (LONGEST_STEP / np.maximum(longest, LONGEST_STEP))
    if fisher_scoring:
        # Expected curvature can be far below the observed, and full steps then swing for ever.
        back = np.vecdot(step, search.step) < -0.3 * np.vecdot(search.step, search.step)
        search.pace[search.fresh] *= np.where(back, 0.5, 1.15)[search.fresh]
        step *= np.minimum(search.pace, 1, out=search.pace)[:, None]
    search.step[:] = np.where(search.fresh[:, None], step, search.step / 3)


def _extrapolate(search: _Search, prior: Smoothing, newton: _Newton, near: Array) -> None:
    """Take the step on the quadratic approximation, in place. It ends at that one's maximum."""
    at, step = search.at, search.step[near]
    at.coefficients[near] += step
    score = (prior.precision(search.log_variance) * at.coefficients - at.reml_gradient)[near]
    at.log_likelihood[near] += np.vecdot(step, at.score[near] + score) / 2
    at.score[near], newton.step[near], newton.decrement[near] = score, 0, 0


def _after_pass(
    evaluate: Evaluate, prior: Smoothing, search: _Search, covariance: Covariance, damped: bool
) -> _Search:
    """Try the step on the data, and take it where it gains."""
    at, step = search.at, search.step
    reached = at.coefficients + step
    trial = evaluate(search.index, reached, covariance)
    penalty = prior.precision(search.log_variance) * (reached - step / 2)
    gain = trial.log_likelihood - at.log_likelihood + np.vecdot(at.reml_gradient - penalty, step)
    # An extrapolated likelihood is too rough to judge a step by, so any finite one will do.
    accepted = gain > np.where(search.drift > 0, -np.inf, -1e-7)
    if damped:
        # Leverage lags a pass behind, and can swing with sigma unless it is damped.
        trial.reml_gradient[...] = (trial.reml_gradient + at.reml_gradient) / 2
    if not accepted.all():
        trial[~accepted] = at[~accepted]
    return replace(search, at=trial, fresh=accepted)


def _newton_step(
    at: Expansion, prior: Smoothing, log_variance: Array, repair: bool = True, invert: bool = True
) -> _Newton:
    precision = prior.precision(log_variance)
    slope = at.score + at.reml_gradient - precision * at.coefficients
    covariance, step = solve(at.information, precision, slope, invert)
    definite = np.isfinite(step[:, 0])
    broken = ~definite & np.isfinite(at.log_likelihood)
    if repair and broken.any():
        given = at.information[broken], precision[broken], slope[broken]
        covariance[broken], step[broken] = _damped(*given)
    return _Newton(covariance, step, np.vecdot(step, slope), definite)


def _damped(information: Arrow, precision: Array, slope: Array) -> tuple[Covariance, Array]:
    """Levenberg-Marquardt: inflate the diagonal until the matrix is safely positive definite."""
    scale = np.abs(information.diagonal()) + 1
    damping = np.full((len(scale), 1), 1e-3)
    left = np.arange(len(scale))
    for _ in range(20):
        step = solve(information[left], (precision + damping * scale)[left], slope[left], False)[1]
        if not len(left := left[~np.isfinite(step[:, 0])]):
            break
        damping[left] *= 5
    return solve(information, precision + 2 * damping * scale, slope, True)


def _resmooth(
    search: _Search, prior: Smoothing, change: Array, newton: _Newton, invert: bool
) -> _Newton:
    """Move the variances, in place, and return the Newton step under the new ones."""
    # A variance that swings back and forth takes ever smaller steps.
    swings = change * search.last_change < -0.5 * search.last_change**2
    reach = np.where(swings, np.maximum(search.reach / 2, 0.03), np.minimum(search.reach * 1.3, 1))
    allowed = search.fresh & newton.definite
    if not (allowed.any() and change.any()):
        return newton
    log_variance = search.log_variance + reach * change
    ahead = _newton_step(search.at, prior, log_variance, repair=False, invert=invert)
    moved = allowed & ahead.definite
    search.log_variance[moved], search.last_change[moved] = log_variance[moved], change[moved]
    search.reach[moved] = reach[moved]
    # A variance that would leave no maximum nearby approaches more slowly.
    search.reach[allowed & ~ahead.definite] /= 4
    if not moved.all():
        ahead[~moved] = newton[~moved]
    return ahead


def _finish(prior: Smoothing, end: _Ending) -> Solution:
    precision = prior.precision(end.log_variance)
    covariance, step = end.newton.covariance, end.newton.step
    # The last step is never checked against the data, so it is taken only where it is short.
    step = step * (np.abs(step).max(axis=1, keepdims=True) < SHORT_STEP)
    coefficients = end.coefficients + step
    gain = np.vecdot(step, end.score + precision * coefficients) / 2
    return Solution(
        coefficients,
        prior.with_uncertainty(covariance, coefficients, end.log_variance, end.curvature),
        end.log_variance,
        1 - precision * covariance.diagonal(),
        end.log_likelihood + gain,
        end.converged,
        end.passes,
        covariance.dense,
    )
