"""How far a new site is expected to be from the average one, before any control is seen."""

import numpy as np

from centile.arrays import Array
from centile.distributions.base import Norm, PredictiveDistribution
from centile.distributions.regression import Regression
from centile.methods.preparation import Preparation
from centile.model.site_effects import SCALE, SHIFT, base_of, effect_kinds, link_per_sd
from centile.terms.variables import AVERAGE, SITE, Covariates, take

USUAL_WEIGHT = 4
"""What real scanners count for, in sites. Their spread varies by about 30% within a kind of
measure, and this is the weight of the conjugate prior that varies as much."""


@np.errstate(all="ignore")
def site_spread(
    preparation: Preparation,
    usual: Array,
    same_cohort: bool,
    norm: Norm,
    typical: Covariates,
    seen: Array,
) -> Array:
    """(measures, kinds of effect): SDs on the link scale.

    `usual` is (measures, 2): how much real scanners differ in shift and log scale. `typical` is
    one row, and `seen` is (measures, sites): where each measure had values.
    """
    base, sites = base_of(norm), np.maximum(seen.sum(axis=1), 1)
    average = {**typical, SITE: np.array([AVERAGE])}
    per_sd = link_per_sd(base, average)

    spreads = {}
    if base.structure.group == SITE:
        spreads = dict(zip(base.structure.grouped, base.estimates.group_sd.T, strict=True))
    # After ComBat, the fitted spreads are only what it left.
    if preparation.harmonised or not spreads.keys() >= {SHIFT, SCALE}:
        shift, scale = _measured(norm, preparation, average, seen)
        # A shift alone moves the spread of z a little, in a family that is not normal.
        varies = preparation.harmonised or _has_site(base, parameter=1)
        measured = {SHIFT: shift * per_sd, SCALE: scale * varies}
        spreads = spreads | measured if preparation.harmonised else measured | spreads
    # The average of a few sites is itself off centre.
    pooled = _pooled(spreads[SHIFT], usual[:, 0] * per_sd, sites, same_cohort)
    spreads[SHIFT] = pooled * np.sqrt(1 + 1 / sites)
    spreads[SCALE] = _pooled(spreads[SCALE], usual[:, 1], sites)
    sd = np.column_stack([spreads[kind] for kind in effect_kinds(base)])
    return np.where(np.isfinite(sd) & (sd > 0), sd, 1.0)


def _pooled(own: Array, usual: Array, sites: Array, same_cohort: bool = False) -> Array:
    """The reference can show that scanners differ more than usual, but not that they differ less.

    Its sites may agree because they share a protocol, or were harmonised. A new one need not,
    unless it was only held out from the same cohort.
    """
    weight, least = (1, 0) if same_cohort else (USUAL_WEIGHT, usual)
    return np.fmax(
        np.sqrt((weight * usual**2 + (sites - 1) * own**2) / (weight + sites - 1)), least
    )


def _has_site(base: Regression, parameter: int) -> bool:
    return any(term.column == SITE for term in base.structure.predictors[parameter].terms)


def _measured(
    norm: Norm, preparation: Preparation, average: Covariates, seen: Array
) -> tuple[Array, Array]:
    """The SDs over sites of their median and log spread, in the average site's z."""
    measures, count = np.arange(len(seen)), seen.shape[1]
    if count < 2:
        return np.zeros(len(seen)), np.zeros(len(seen))
    everywhere = take(average, np.zeros(count, dtype=np.intp))
    each = everywhere | {SITE: np.arange(count)}

    def prepared(
        tile: PredictiveDistribution, covariates: Covariates, rows: slice
    ) -> PredictiveDistribution:
        return preparation.in_units(tile, take(covariates, rows), measures)

    z = np.empty((3, count, len(seen)))
    tilers = [norm.predict(people, uncertain=False)[0](measures) for people in (each, everywhere)]
    for (rows, site), (_, usual) in zip(*tilers, strict=True):
        for k, level in enumerate((-1.0, 0.0, 1.0)):
            value = prepared(site, each, rows).fitted_quantile(np.array(level))
            z[k, rows] = prepared(usual, everywhere, rows).fitted_z(value)
    shift, scale = (np.ma.masked_where(~seen.T, part) for part in (z[1], np.log(z[2] - z[0])))
    return shift.std(axis=0, ddof=1).filled(0), scale.std(axis=0, ddof=1).filled(0)
