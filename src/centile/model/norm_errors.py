"""The norm's own error in the z of each of a person's scans, most of which they share."""

import numpy as np

from centile.arrays import Array
from centile.distributions.regression import FARTHEST_Z, Regression
from centile.model.cells import Cells
from centile.solver.design import Design
from centile.terms.variables import NEW_SITE, POPULATION, SITE, Covariates, take

SCANS_AT_ONCE = 1_500
STRETCHES = 8
"""The error of a norm that is no regression is taken to renew itself so often over its ages."""


@np.errstate(all="ignore")
def norm_errors(cells: Cells, person: Array, sites: Array, z: Array) -> Array:
    """As in `Histories`. Each is turned from the one before, to give their correlation."""
    variance, covariance = _covariances(cells, person, z)
    error = np.sqrt(np.nan_to_num(variance, posinf=0).clip(0)).astype(np.float32)
    turn = np.arccos(np.clip(covariance[1:] / (error[1:] * error[:-1]), -1, 1))
    age, moved = cells.submodel.age, np.diff(sites) != 0
    share = np.nan_to_num(STRETCHES * np.diff(cells.ages) / (age.high - age.low))
    usual = np.pi / 2 * np.where(moved, 1, np.minimum(share, 1))
    turn = np.where(np.isnan(turn), usual[:, None], turn)
    if SITE in cells.covariates:  # Unknown sites share a code, but not their effects.
        turn[moved & (cells.covariates[SITE][1:] == POPULATION)] = np.pi / 2
    turn[np.diff(person) != 0] = 0
    angle = np.cumsum(np.vstack([np.zeros(z.shape[1]), turn]), axis=0)
    angle = (angle - angle[np.searchsorted(person, person)]).astype(np.float32)
    return np.asarray(error * (np.cos(angle) + 1j * np.sin(angle)))


def _covariances(cells: Cells, person: Array, z: Array) -> Array:
    """Each scan's variance; and its covariance with the row before, if under one regression."""
    found, submodel = np.full((2, *z.shape), np.nan), cells.submodel
    near = np.clip(np.nan_to_num(z), -FARTHEST_Z, FARTHEST_Z)
    # Elsewhere the value that the norm describes is found from z.
    y = np.where((near == z) & (submodel.bounds is None), cells.prepared(), np.nan)
    for _, norm, rows, covariates, _ in submodel.split(cells.covariates):
        if not isinstance(norm, Regression):
            distribution = submodel.predict(take(cells.covariates, rows), cells.measures)
            found[0, rows] = distribution.standard_error(near[rows]) ** 2
            continue
        # A batch from few sites needs few columns.
        site = covariates.get(NEW_SITE, covariates.get(SITE, 0 * rows))
        order = np.argsort(site[np.searchsorted(person[rows], person[rows])], kind="stable")
        for start in range(0, len(order), SCANS_AT_ONCE):
            some = rows[places := order[start : start + SCANS_AT_ONCE + 1]]
            people = take(covariates, places)
            variance, covariance = _within(norm, people, cells.measures, y[some], near[some])
            follows = np.diff(some) == 1
            found[0, some], found[1, some[1:][follows]] = variance, covariance[:-1][follows]
    return found


def _within(norm: Regression, covariates: Covariates, measures: Array, y: Array, z: Array) -> Array:
    """By the delta method: each row's variance, and its covariance with the next."""
    design, estimates = Design(norm.structure, covariates, False), norm.estimates[measures]
    parameters, identity = range(len(norm.family.links)), np.eye(norm.structure.size)
    eta = [design.predict(estimates.coefficients, k) for k in parameters]
    standard = estimates.scale.forward(y)
    unknown = np.nonzero(np.isnan(standard))
    standard[unknown] = norm.family.quantile(z[unknown], [part[unknown] for part in eta])
    slopes = np.array(
        [np.broadcast_to(p, z.shape).T for p in norm.family.z_gradient(standard, eta)]
    )
    columns = [design.predict(identity, k).T for k in parameters]
    used = [np.flatnonzero(part.any(axis=1)) for part in columns]
    columns = [part[some] for part, some in zip(columns, used, strict=True)]
    order, ends = np.concatenate(used), np.cumsum([0, *map(len, used)])
    found, gradient = np.zeros((2, len(measures), len(z))), np.empty((len(order), len(z)))
    for m in range(len(measures)):
        for k in parameters:
            np.multiply(columns[k], slopes[k, m], out=gradient[ends[k] : ends[k + 1]])
        moved = estimates.covariance[m : m + 1].times(identity[order])[:, order] @ gradient
        found[0, m] = np.einsum("cr,cr->r", gradient, moved)
        found[1, m, :-1] = np.einsum("cr,cr->r", gradient[:, 1:], moved[:, :-1])
    return found.mT
