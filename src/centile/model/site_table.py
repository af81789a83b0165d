"""The effects of every site that a model knows, from the model alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array, column_means
from centile.distributions.hurdle import Hurdle
from centile.distributions.regression import Regression
from centile.model.site_effects import base_of, link_per_sd
from centile.model.sites import SITE_ADJUSTMENT
from centile.model.submodel import Submodel
from centile.solver.design import Design
from centile.terms.variables import AVERAGE, SITE, Covariates, take

COLUMNS = ["site", "measure", "controls", "shift", "shift_se", "scale", "misfit", SITE_ADJUSTMENT]


def all_sites(submodels: Sequence[Submodel], found: pd.DataFrame | None = None) -> pd.DataFrame:
    """Adapted sites come first. `found` is what `adapt` has just said of some, which is more."""
    tables = [] if found is None else [found.assign(**{SITE_ADJUSTMENT: "adapted"})]
    for each in submodels:
        if sites := each.adaptation.sites:
            effects = adapted_effects(each)[:3]
            tables.append(_table(each, sites, each.adaptation.controls, effects, "adapted"))
    for each in submodels:
        # Sites with curves of their own have no one shift, and no average to be shifted from.
        modelled = each.preparation.harmonised or isinstance(
            each.strata[0].norm, Regression | Hurdle
        )
        if (sites := each.reference_sites) and SITE in each.averaged and modelled:
            people = each.demographics.levels[SITE] if each.demographics else [np.nan] * len(sites)
            tables.append(_table(each, sites, people, _fitted_effects(each), "fitted"))
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    return pd.concat(tables).drop_duplicates(["site", "measure"], ignore_index=True)


def _table(
    submodel: Submodel, sites: Sequence[str], people: Sequence[float], effects: Array, kind: str
) -> pd.DataFrame:
    count, (shift, error, log_scale) = len(submodel.measures), effects.mT.reshape(3, -1)
    # Nobody at the site had a measure that has no shift.
    controls = np.repeat(people, count) * ~np.isnan(shift)
    names = np.repeat(sites, count), submodel.measures * len(sites), controls
    cells = *names, shift, error, np.exp(log_scale), "", kind
    return pd.DataFrame(dict(zip(COLUMNS, cells, strict=True)))


def adapted_effects(submodel: Submodel) -> Array:
    """(4, measures, sites): shift, its error, log scale, and the shift over the spread of sites."""
    numbers = []
    for level, (stratum, offsets) in enumerate(
        zip(submodel.strata, submodel.adaptation.offsets, strict=True)
    ):
        row = submodel.typical_row(level) | {SITE: np.array([AVERAGE])}
        unit = link_per_sd(base_of(stratum.norm), row)[:, None]
        shift, prior = offsets.effects[:, 0], submodel.site_spreads[level][:, :1]
        error = np.sqrt(offsets.conditional[:, 0, 0])
        found = [shift / unit, error / unit, offsets.effects[:, 1], shift / prior]
        numbers.append(np.where(offsets.known, found, np.nan))
    return column_means(np.array(numbers))


@np.errstate(all="ignore")
def _fitted_effects(submodel: Submodel) -> Array:
    """(shift, its error and log scale; measures; sites), for a typical person."""
    count, numbers = len(submodel.reference_sites), []
    for level, (stratum, seen) in enumerate(
        zip(submodel.strata, submodel.sites_seen(), strict=True)
    ):
        rows = take(submodel.typical_row(level), np.zeros(count + 1, dtype=np.intp))
        rows = {**rows, SITE: np.append(np.arange(count), AVERAGE)}
        norm = stratum.norm.size if isinstance(stratum.norm, Hurdle) else stratum.norm
        if isinstance(norm, Regression) and not submodel.preparation.steps:
            found = _of_terms(norm, rows)
        else:
            found = _of_curves(submodel, rows)
            if isinstance(norm, Regression) and not submodel.preparation.harmonised:
                found[1] = _of_terms(norm, rows)[1]
        numbers.append(np.where(seen & (stratum.statistics.status == "ok")[:, None], found, np.nan))
    effects = column_means(levels := np.array(numbers))
    # The levels of `by` are different people, so their errors are independent.
    effects[1] = np.sqrt(column_means(levels[:, 1] ** 2) / np.isfinite(levels[:, 1]).sum(axis=0))
    return effects


def _of_terms(norm: Regression, rows: Covariates) -> Array:
    """On the scales that `adapt` uses. The last row is at the average site."""
    design, estimates = Design(norm.structure, rows, False), norm.estimates
    identity = np.eye(norm.structure.size)
    mu, sigma = (part[:-1] - part[-1] for part in (design.predict(identity, k) for k in (0, 1)))
    variance = [
        np.vecdot(mu, estimates.covariance[m : m + 1].times(mu)) for m in range(estimates.count)
    ]
    error = np.sqrt(variance) * (np.nan if norm.widening == "unknown" else 1)
    unit = link_per_sd(norm, take(rows, np.array([-1])))[:, None]
    shift, log_scale = (estimates.coefficients @ part.T for part in (mu, sigma))
    return np.array([shift / unit, error / unit, log_scale])


def _of_curves(submodel: Submodel, rows: Covariates) -> Array:
    """For effects that the preparation holds, which come with no error."""
    measures = np.arange(len(submodel.measures))
    low, median, high = (
        submodel.fitted_quantile(rows, measures, np.array(z)) for z in (-1.0, 0, 1)
    )
    spread = (high - low) / 2
    shift = (median[:-1] - median[-1]) / spread[-1]
    return np.array([shift, np.nan * shift, np.log(spread[:-1] / spread[-1])]).mT
