"""ComBat (Johnson et al. 2007) and ComBat-GAM (Pomponio et al. 2020).

Each site's shift and scale are shrunk towards that site's mean over all the measures.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from centile.arrays import Array, PerMeasure
from centile.methods.base import Training
from centile.terms.groups import Groups, within_sums
from centile.terms.shapes import Levels, Powers, Spline
from centile.terms.structure import Predictor
from centile.terms.term import Term, unit_interval
from centile.terms.variables import (
    AGE,
    AVERAGE,
    SITE,
    Covariates,
    Factor,
    Numeric,
    Variables,
    levels_of,
    take,
)

PENALTIES = 10 ** np.linspace(0, 7, 11)
LIFESPAN = 80
"""The penalty is in years. Other smooth covariates count as spanning this many."""
MIN_VALUES = 10


@dataclass(frozen=True)
class SiteEffects(PerMeasure):
    """In the measure's units. The second axis is the level of `by`."""

    intercept: Array
    slopes: Array
    shift: Array
    scale: Array


@dataclass(frozen=True)
class Combat:
    variables: Variables
    kept: Predictor
    """The covariates whose effects stay in the data."""
    by: str | None
    effects: SiteEffects

    def affine(self, covariates: Covariates, measures: Array) -> tuple[Array, Array]:
        x = _columns(self.kept, covariates, self.variables)
        site = covariates[SITE]
        effects = self.effects[measures]
        level = covariates[self.by] if self.by else np.zeros(len(x), dtype=np.intp)
        expected = np.empty((len(x), len(measures)))
        for k in np.unique(level):
            expected[level == k] = effects.intercept[:, k] + x[level == k] @ effects.slopes[:, k].T
        known = (site != AVERAGE)[:, None]
        scale = np.where(known, effects.scale[:, level, site].T, 1)
        return known * effects.shift[:, level, site].T + expected * (1 - scale), scale


def learn_combat(
    training: Training,
    names: Sequence[str],
    smooth: Collection[str],
    by: str | None,
    penalty: Array | None,
) -> Combat:
    """`penalty` fixes each measure's alpha, which is otherwise chosen by GCV."""
    covariates, variables, values, _ = training
    kept, roughness = _kept([n for n in names if n != by], smooth, covariates, variables)
    strata, count = [], len(levels_of(variables, SITE))
    for rows in training.strata(by):
        people, parts = take(covariates, rows), []
        x, sites = _columns(kept, people, variables), Groups(people[SITE], count)
        usual = PENALTIES[:, None] if smooth else np.zeros((1, 1))
        for block in training.blocks():
            choices = usual if penalty is None else penalty[None, block]
            parts.append(_regress(x, values(block)[rows], sites, roughness, choices))
        joined = map(np.concatenate, zip(*parts, strict=True))
        intercept, slopes, spread, mean, variance, counts = joined
        mean, variance = _shrunk(mean, variance, counts)
        strata.append((intercept, slopes, mean * spread[:, None], np.sqrt(variance)))
    effects = SiteEffects(*(np.stack(part, axis=1) for part in zip(*strata, strict=True)))
    return Combat(variables, kept, by, effects)


def _columns(kept: Predictor, covariates: Covariates, variables: Variables) -> Array:
    return kept.basis(covariates, variables).matrix() @ kept.transform


def _kept(
    names: Sequence[str], smooth: Collection[str], covariates: Covariates, variables: Variables
) -> tuple[Predictor, Array]:
    terms, transforms, penalties = [], [], []
    for name in names:
        variable = variables[name]
        if isinstance(variable, Factor):
            terms.append(Term(Levels(len(variable.levels)), name))
            penalty, first = np.zeros((len(variable.levels),) * 2), 1
        elif name in smooth and len(np.unique(covariates[name])) >= MIN_VALUES:
            spline = _quantile_spline(covariates[name], variable)
            terms.append(Term(spline, name))
            span = variable.high - variable.low if name == AGE else LIFESPAN
            penalty, first = spline.roughness() / span**3, 1
        else:
            terms.append(Term(Powers(1, 1), name))
            penalty, first = np.zeros((1, 1)), 0
        # The sites carry the intercept, so columns that sum to one lose their first.
        transforms.append(np.eye(len(penalty))[:, first:])
        penalties.append(penalty[first:, first:])
    transform, penalty = (scipy.linalg.block_diag(*each) for each in (transforms, penalties))
    return Predictor(tuple(terms), transform), penalty


def _quantile_spline(values: Array, variable: Numeric) -> Spline:
    """Knots at the sevenths, and at the ends of the data so that the margins hardly count."""
    values_at = [variable.minimum, *np.quantile(values, np.arange(1, 7) / 7), variable.maximum]
    knots = np.unique(unit_interval(np.array(values_at), variable, None).round(3))
    return Spline(tuple(knots[(knots > 0) & (knots < 1)].tolist()))


def _regress(
    x: Array, y: Array, sites: Groups, roughness: Array, choices: Array
) -> tuple[Array, ...]:
    """The covariate effects, and each site's mean and variance of the standardised residuals."""
    gram, right, total, counts = within_sums(x, y, sites)
    n, measures = counts.sum(axis=0), y.shape[1]
    best, slopes = np.full(measures, np.inf), np.zeros(right.shape)
    for alpha in choices:
        ridge = 2 * alpha[:, None, None] * roughness + 1e-9 * np.eye(len(roughness))
        inverse = np.linalg.inv(gram + ridge)
        trial = (inverse @ right[..., None])[..., 0]
        left = total - np.vecdot(trial, right + (ridge @ trial[..., None])[..., 0])
        spent = np.sum(inverse * gram, axis=(1, 2)) + np.count_nonzero(counts, axis=0)
        score = left / np.maximum(n - spent, 1e-9) ** 2
        slopes[score < best], best = trial[score < best], np.minimum(score, best)
    present = ~np.isnan(y)
    residuals = np.where(present, y - x @ slopes.T, 0)
    means = sites.sums(residuals) / np.maximum(counts, 1)
    squares = sites.sums(((residuals - means[sites.codes]) * present) ** 2)
    intercept = np.vecdot(means.T, counts.T) / np.maximum(n, 1)
    spread = np.sqrt(squares.sum(axis=0) / np.maximum(n, 1))
    # A measure with nothing left to standardise takes no part, and is left as it is.
    size = np.sqrt(np.sum(np.where(present, y, 0) ** 2, axis=0) / np.maximum(n, 1))
    counts = counts * ((spread > 1e-7 * size) & (n >= MIN_VALUES))
    spread = np.where(counts.any(axis=0), spread, 1)
    variance = squares / np.maximum(counts - 1, 1) / spread**2
    return intercept, slopes, spread, ((means - intercept) / spread).T, variance.T, counts.T


@np.errstate(all="ignore")
def _shrunk(mean: Array, variance: Array, n: Array) -> tuple[Array, Array]:
    """Empirical Bayes over measures. Arrays are (measures, sites)."""

    def moments(values: Array, known: Array) -> tuple[Array, Array]:
        centre = np.where(known, values, 0).sum(axis=0) / known.sum(axis=0)
        squares = np.where(known, (values - centre) ** 2, 0)
        return centre, squares.sum(axis=0) / (known.sum(axis=0) - 1)

    varies = (n > 1) & (variance > 1e-12)
    centre, between = moments(mean, n > 0)
    typical, scatter = moments(variance, varies)
    # One measure gives no prior, and one person no variance.
    pools_means, pools_variances = between > 1e-12, scatter > 1e-12
    shape, rate = 2 + typical**2 / scatter, typical + typical**3 / scatter
    new_mean, new_variance = mean, np.where(varies, variance, 1)
    for _ in range(200):
        weighted = (n * between * mean + new_variance * centre) / (n * between + new_variance)
        earlier, new_mean = new_mean, np.where(pools_means, weighted, mean)
        squares = (n - 1) * variance + n * (mean - new_mean) ** 2
        pooled = (rate + squares / 2) / (n / 2 + shape - 1)
        new_variance = np.where(pools_variances & (n > 0), pooled, new_variance)
        if not np.any(np.abs(new_mean - earlier) > 1e-11):
            break
    return np.where(n > 0, new_mean, 0), new_variance
