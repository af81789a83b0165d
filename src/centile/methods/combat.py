"""ComBat (Johnson et al. 2007) and ComBat-GAM (Pomponio et al. 2020).

On measures of an ordinary spread, with one scan a person and three or more people a site,
they are the published methods. The files combat_*.py see to the rest.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from centile.arrays import Array, PerMeasure
from centile.distributions.rescaling import Rescaling
from centile.methods.base import Training
from centile.methods.combat_people import Attendance
from centile.methods.combat_pooling import SMALL_SITE, shrunk
from centile.methods.combat_scale import working_values
from centile.terms.groups import within_sums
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
    within_limits,
)

PENALTIES = 10 ** np.linspace(0, 7, 11)
LIFESPAN = 80
"""The penalty is in years. Other smooth covariates count as spanning this many."""
MIN_VALUES = 10


@dataclass(frozen=True)
class SiteEffects(PerMeasure):
    """In the measure's units, once it is bent at its knee. The second axis is the level of `by`."""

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
    knee: Array | None = None
    """For each measure. Files of format 1 have neither this nor `people`."""
    people: Array | None = None
    """(measures, levels of `by`, sites): what the scans were worth in people, up to SMALL_SITE."""

    def rescaling(self, covariates: Covariates, measures: Array) -> Rescaling:
        x = _columns(self.kept, covariates, self.variables)
        site = covariates[SITE]
        effects = self.effects[measures]
        level = self._level(covariates)
        expected = np.empty((len(x), len(measures)))
        for k in np.unique(level):
            expected[level == k] = effects.intercept[:, k] + x[level == k] @ effects.slopes[:, k].T
        known = (site != AVERAGE)[:, None]
        scale = np.where(known, effects.scale[:, level, site].T, 1)
        shift = known * effects.shift[:, level, site].T + expected * (1 - scale)
        return Rescaling(shift, scale, None if self.knee is None else self.knee[measures])

    def unlearnt(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        """The cells whose site had no value to learn from, though others had."""
        site, level = covariates[SITE], self._level(covariates)
        learnt = (self.effects.shift if self.people is None else self.people)[measures] != 0
        absent = ~learnt & learnt.any(axis=2, keepdims=True)
        fixed = (y <= 0) & (self.knee is not None and self.knee[measures] > 0)
        return absent[:, level, site].T & (site != AVERAGE)[:, None] & ~fixed

    def _level(self, covariates: Covariates) -> Array:
        return covariates[self.by] if self.by else np.zeros(len(covariates[SITE]), dtype=np.intp)


def learn_combat(
    training: Training,
    person: Array,
    names: Sequence[str],
    smooth: Collection[str],
    by: str | None,
    penalty: Array | None,
) -> Combat:
    """`penalty` fixes each measure's alpha, which is otherwise chosen by GCV."""
    covariates, variables, values, *_ = training
    kept, roughness = _kept([n for n in names if n != by], smooth, covariates, variables)
    site, count = covariates[SITE], len(levels_of(variables, SITE))
    x, usual = _columns(kept, covariates, variables), PENALTIES if smooth else np.zeros(1)
    strata = [
        (rows, Attendance(person[rows], site[rows], count, training.weights.take(rows).sampling))
        for rows in training.strata(by)
    ]
    knees, blocks = [], []
    for block in training.blocks():
        y, knee = working_values(values(block), site)
        choices = usual[:, None] if penalty is None else penalty[None, block]
        knees.append(knee)
        blocks.append([_regress(x[rows], y[rows], who, roughness, choices) for rows, who in strata])
    levels = []
    for parts in zip(*blocks, strict=True):
        joined = map(np.concatenate, zip(*parts, strict=True))
        intercept, slopes, spread, mean, variance, counts, worth = joined
        # A measure that only one site has is left as it is.
        compared = np.count_nonzero(counts, axis=1, keepdims=True) > 1
        mean, variance = shrunk(mean, variance, counts * compared, worth * compared)
        people = np.minimum(worth, SMALL_SITE).astype(np.int8)
        levels.append((intercept, slopes, mean * spread[:, None], np.sqrt(variance), people))
    *effects, people = (np.stack(part, axis=1) for part in zip(*levels, strict=True))
    return Combat(variables, kept, by, SiteEffects(*effects), np.concatenate(knees), people)


def _columns(kept: Predictor, covariates: Covariates, variables: Variables) -> Array:
    """Beyond the reference, a covariate's effect stays as it is at the edge."""
    nearest = within_limits(covariates, variables)
    return kept.basis({**covariates, **nearest}, variables).matrix() @ kept.transform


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
    x: Array, y: Array, who: Attendance, roughness: Array, choices: Array
) -> tuple[Array, ...]:
    """The covariate effects, and each site's mean and variance of the standardised residuals."""
    gram, right, total, counts = within_sums(x, y, sites := who.sites, who.sampling)
    n, measures = counts.sum(axis=0), y.shape[1]
    best, slopes = np.full(measures, np.inf), np.zeros(right.shape)
    for alpha in choices:
        ridge = 2 * alpha[:, None, None] * roughness
        # Enough to survive rounding beside the penalty, where a measure has no values.
        least = 1e-9 + 1e-14 * ridge.max(axis=(1, 2), keepdims=True)
        ridge = ridge + least * np.eye(len(roughness))
        inverse = np.linalg.inv(gram + ridge)
        trial = (inverse @ right[..., None])[..., 0]
        left = total - np.vecdot(trial, right + (ridge @ trial[..., None])[..., 0])
        spent = np.sum(inverse * gram, axis=(1, 2)) + np.count_nonzero(counts, axis=0)
        score = left / np.maximum(n - spent, 1e-9) ** 2
        slopes[score < best], best = trial[score < best], np.minimum(score, best)
    present = ~np.isnan(y)
    residuals = np.where(present, y - x @ slopes.T, 0)
    weights = who.weights(present)
    counts = sites.sums(weights).round()
    people, df = np.maximum(counts.sum(axis=0), 1), np.maximum(counts - 1, 0).sum(axis=0)
    sampled, totals, efficiency = weights, counts, who.efficiency(weights, counts)
    if who.sampling is not None:
        sampled = weights * who.sampling[:, None]
        sampled *= people / np.maximum(sampled.sum(axis=0), 1e-300)
        totals = sites.sums(sampled)
    means = sites.sums(sampled * residuals) / np.maximum(totals, 1e-300)
    squares = sites.sums(sampled * (residuals - means[sites.codes]) ** 2)
    spread = np.sqrt(squares.sum(axis=0) / people)
    # A measure with nothing left to standardise takes no part, and is left as it is.
    size = np.sqrt(np.sum(np.where(present, y, 0) ** 2, axis=0) / np.maximum(n, 1))
    varies = (spread > 1e-7 * size) & (n >= MIN_VALUES) & (df > 0)
    spread = np.where(varies, spread, 1)
    within = spread**2 * people / np.maximum(df, 1)
    means, worth = who.site_means(residuals, weights, means, counts, within)
    intercept = np.vecdot(means.T, totals.T) / people
    squares *= counts / np.maximum(totals, 1e-300)
    variance = squares / np.maximum(counts - 1, 1) / spread**2
    worth = np.maximum(worth * efficiency, np.minimum(worth, 1))
    by_site = (means - intercept) / spread, variance, counts * varies, worth * varies
    return intercept, slopes, spread, *(part.T for part in by_site)
