"""Draws of a fit's coefficients, for intervals of its median's slope and peak."""

from dataclasses import replace

import numpy as np

from centile.arrays import Array
from centile.distributions.base import Predicts
from centile.distributions.hurdle import Hurdle
from centile.distributions.regression import Estimates, Regression
from centile.model.curves import spread_ages
from centile.model.submodel import Share, Submodel
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.variables import AGE, SEX, Covariates, levels_of, take

DRAWS = 1_000
STAND_INS = 100
"""How many ages stand in for the reference's people."""


def with_draws(submodel: Submodel, share: Share, measure: Array, enough: float) -> Predicts:
    """A norm whose measures are one measure's fit, and then the draws. See `_damped`."""
    # Each measure starts afresh, so that it does not matter which others were asked for.
    norm, rng = share.norm, np.random.default_rng(0)
    people, counts = _stand_ins(submodel, share, int(measure[0]))

    def drawn(part: Predicts) -> Regression:
        assert isinstance(part, Regression)
        fit = part.estimates[measure]
        root = _root(fit.covariance.dense[0])
        if counts.any():
            sensitivity = _sensitivity(part, fit, people) * np.sqrt(counts)[:, None]
            root = _damped(root, sensitivity, enough)
        return replace(part, estimates=_draws(fit, root, rng))

    return Hurdle(drawn(norm.share), drawn(norm.size)) if isinstance(norm, Hurdle) else drawn(norm)


def _stand_ins(submodel: Submodel, share: Share, measure: int) -> tuple[Covariates, Array]:
    """Rows of each age and sex, and how many of the reference's people each stands for."""
    age, bands = submodel.age, share.stratum.statistics.coverage.ages[measure]
    edges = spread_ages(age.minimum, age.maximum, STAND_INS + 1)
    counts = np.diff(np.interp(edges, age.edges(len(bands)), np.r_[0, np.cumsum(bands)]))
    sexes = 1 if submodel.by == SEX else len(levels_of(submodel.variables, SEX)) or 1
    people = {**take(share.covariates, np.zeros(sexes * STAND_INS, dtype=np.intp))}
    people[AGE] = np.tile((edges[1:] + edges[:-1]) / 2, sexes)
    if sexes > 1:
        people[SEX] = np.repeat(np.arange(sexes), STAND_INS)
    return people, np.tile(counts / sexes, sexes)


@np.errstate(all="ignore")
def _sensitivity(norm: Regression, fit: Estimates, people: Covariates) -> Array:
    """(rows, dense coefficients): the gradient of z at the median."""
    design, parameters = Design(norm.structure, people, False), range(len(norm.family.links))
    eta = [design.predict(fit.coefficients, k) for k in parameters]
    slopes = norm.family.z_gradient(norm.family.quantile(np.zeros(()), eta), eta)
    dense = np.eye(norm.structure.dense_size, norm.structure.size)
    return np.nan_to_num(np.sum([slopes[k] * design.predict(dense, k) for k in parameters], axis=0))


def _damped(root: Array, sensitivity: Array, enough: float) -> Array:
    """Shrink the fine wiggles whose variance comes from the penalty, and not from the data.

    They hardly move a curve, but they rule its slope, and smooth truths do not have them. With
    covariance V and information I, each eigenvalue of V I is the data's share in one direction.
    A direction keeps all its variance if that share is `enough`. At 1, this gives V I V: the
    covariance of the estimates over repeated samples.
    """
    moved = sensitivity @ root
    shares, directions = np.linalg.eigh(moved.T @ moved)
    kept = np.sqrt(np.clip(shares / enough, 0, 1))
    return np.asarray(root @ (directions * kept) @ directions.T)


def _draws(fit: Estimates, root: Array, rng: np.random.Generator) -> Estimates:
    covariance, half = fit.covariance, DRAWS // 2
    dense = root @ rng.standard_normal((len(root), half))
    roots = _root(covariance.conditional[0].transpose(2, 0, 1))
    within = (roots @ rng.standard_normal((*roots.shape[:2], half))).swapaxes(0, 1)
    errors = np.vstack([dense, within.reshape(-1, half) - covariance.coupling[0] @ dense]).T
    # Mirrored pairs centre the draws on the fit.
    coefficients = fit.coefficients + np.vstack([0 * errors[:1], errors, -errors])
    scale, unused = fit.scale[np.zeros(1 + DRAWS, dtype=np.intp)], np.zeros((1 + DRAWS, 0))
    return Estimates(scale, coefficients, Covariance(unused, unused, unused), unused)


def _root(matrices: Array) -> Array:
    """The symmetric one, which a singular covariance has too."""
    variances, directions = np.linalg.eigh(matrices.astype(float))
    return np.asarray(directions * np.sqrt(variances.clip(0))[..., None, :] @ directions.mT)
