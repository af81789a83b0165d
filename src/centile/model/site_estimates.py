"""Estimate new sites' effects from their controls, with the rest of the model held as it is.

It sees arrays only.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from centile.arrays import Array, PerMeasure, all_present, sorted_quantiles
from centile.distributions.regression import Regression
from centile.families.intervals import Intervals
from centile.methods.auto import GROSS_Z
from centile.methods.regression import MIN_TO_KEEP
from centile.model.site_effects import Offsets, link_per_sd, with_offsets
from centile.solver.design import Design
from centile.terms.groups import Groups
from centile.terms.variables import NEW_SITE, Covariates
from centile.terms.weights import EQUAL, Clustered, Weights

WIDE_ODDS, SHIFT_WIDTHS = 1 / 9, np.array([0.9, 4.5])
"""A shift's prior is two normals, with these multiples of the spread of sites as SDs. The
wide one is for other software or sequences, so controls that clearly disagree prevail."""
PRIOR_DF = 4
"""The prior of any other effect is Student's t, for the same reason."""
LEVEL_GAP = 0.2
"""In SDs: how much a site's shift differs between levels of `by`, as it does between the sexes."""
ALIKE_FAMILIES = 3
"""How many families it takes to outweigh the belief that a family's scans are all alike."""
MAX_STEPS, TOLERANCE = 100, 3e-3


@dataclass(frozen=True)
class Evidence(PerMeasure):
    """What controls say of each site's shift with no prior, in SDs. Both are (measures, sites)."""

    information: Array
    total: Array
    """The estimate, times its information."""

    @classmethod
    def none(cls, measures: int, sites: int) -> Evidence:
        return cls(*np.zeros((2, measures, sites)))

    def from_others(self, levels: Sequence[Evidence]) -> Evidence:
        """What the other levels of `by` say of this one, since they were on the same scanner."""
        parts = np.array([(each.information, each.total) for each in levels if each is not self])
        information, total = parts.sum(axis=0)
        discount = 1 + information * LEVEL_GAP**2
        return Evidence(information / discount, total / discount)


@np.errstate(all="ignore")
def estimate_offsets(
    base: Regression,
    sd: Array,
    elsewhere: Evidence,
    y: Array,
    covariates: Covariates,
    typical: Covariates,
    weighting: Weights = EQUAL,
) -> tuple[Offsets, Evidence, Array]:
    """The sites' effects, what these controls say alone, and the cells that were used.

    `sd` is the prior's scale for each kind of effect, and `typical` one made-up person. `y` has
    NaN where there is no value, and a last axis of two if its values are intervals.
    """
    sites, per_sd = elsewhere.total.shape[1], link_per_sd(base, typical)[:, None]
    lent, lent_total = elsewhere.information / per_sd**2, elsewhere.total / per_sd
    moved = with_offsets(base, Offsets.prior(base, sd, sites))
    family, structure, estimates = moved.family, moved.structure, moved.estimates
    groups, design = Groups(covariates[NEW_SITE], sites), Design(structure, covariates, False)
    average = [design.predict(estimates.coefficients, k) for k in range(len(family.links))]
    parameters = [parameter for parameter, _ in structure.grouped]
    loadings = []
    for index, parameter in enumerate(parameters):
        unit = np.zeros((1, structure.size))
        unit[:, structure.effects(index)] = 1
        loadings.append(design.predict(unit, parameter))

    median, standard = family.quantile(np.zeros(()), average), estimates.scale.of_cells(y)
    # Steps use the observed curvature, but never less than a typical control's.
    typical_weight = family.z_gradient(median, average)[0] ** 2
    least = [typical_weight, np.array(2.0)]
    if tied := y.ndim == 3:
        # A value at a bound says less than an exact one, and perhaps almost nothing.
        least = [part * np.where(y[..., 0] == y[..., 1], 1, 0.01) for part in least]
        family = Intervals(family)
    z = family.z(standard, average)
    used = _plausible(z, groups.codes, weighting)
    counted = _effective(weighting, z, used, groups)
    standard[~used] = np.broadcast_to(family.quantile(np.zeros(()), average), standard.shape)[~used]

    def total(cells: Array) -> Array:
        return groups.sums(np.where(used, cells * counted, 0)).T

    m, r = sd.shape
    effects, variance = np.zeros((m, sites, r)), np.zeros((m, sites, r))
    for _ in range(MAX_STEPS):
        eta, each = list(average), effects[:, groups.codes].T
        for parameter, loading, effect in zip(parameters, loadings, each, strict=True):
            eta[parameter] = eta[parameter] + loading * effect
        _, score, observed = family.derivatives(standard, eta)
        floors = {0: least[0] * np.exp(-2 * each[1]), 1: least[1]}
        weights = {k: np.maximum(observed[k, k], floors.get(k, 1.0)) for k in set(parameters)}
        gradient, curvature = np.zeros((m, sites, r)), np.zeros((m, sites, r, r))
        for j, k in enumerate(parameters):
            gradient[..., j] += total(loadings[j] * score[k])
            for i in (i for i in range(r) if parameters[i] == k):
                curvature[..., j, i] += total(loadings[j] * loadings[i] * weights[k])
        precision = (PRIOR_DF + 1) / (PRIOR_DF * sd[:, None] ** 2 + effects**2 + variance)
        own = np.maximum(curvature[..., 0, 0], 1e-12)
        own_total, information = own * effects[..., 0] + gradient[..., 0], own + lent
        unshrunk = (own_total + lent_total) / np.sqrt(information)
        kept, doubt = shrinkage(unshrunk, sd[:, :1] ** 2 * information)
        precision[..., 0], doubt = information / kept - own, doubt * own / information
        gradient -= precision * effects
        gradient[..., 0] += lent_total
        curvature += precision[..., None] * np.eye(r)
        # As in REML, the scale allows for what the shift uses up.
        gradient[..., 1] += np.minimum(doubt, 1)
        broken = ~np.isfinite(curvature.sum(axis=(2, 3)) + gradient.sum(axis=2))
        curvature[broken], gradient[broken] = np.eye(r), 0
        inverse = np.linalg.inv(curvature)
        variance = np.einsum("mgrr->mgr", inverse)
        step = (inverse @ gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step / (3 * sd[:, None])).max(axis=2, keepdims=True), 1)
        effects += step
        settled = (np.abs(step) < TOLERANCE * np.sqrt(variance)).all(axis=2) & ~broken
        if np.all(settled | broken):
            break

    # The one normal prior that would leave the shift as uncertain as the two do.
    precision[..., 0] = own * np.maximum(1 / doubt - 1, 0)
    known = settled & (groups.counts(used).T > 0)
    effects = np.where(known[..., None], effects, 0).swapaxes(1, 2)
    precision = np.where(known[..., None], precision, sd[:, None] ** -2).swapaxes(1, 2)
    offsets = replace(Offsets.prior(base, sd, sites), effects=effects, known=known)
    # How a site's effects depend on the curves would give away the ages of a few controls.
    sizes = weighting.people_in(groups, all_present(len(used)))
    few = sizes[groups.codes, 0] < MIN_TO_KEEP
    masked = {n: np.where(few, typical[n], v) if n in typical else v for n, v in covariates.items()}
    worth = np.fmin(own / total(typical_weight * np.exp(-2 * each[1])), 1) if tied else 1
    weight = counted * (known * worth).T[groups.codes]
    offsets = _with_uncertainty(base, offsets, precision, masked, weight)
    # Torn between the two, a shift is less certain than under no prior at all.
    offsets.conditional[:, 0, 0] *= np.where(known, np.maximum(doubt, 1), 1)
    return offsets, Evidence(*np.where(known, [own * per_sd**2, own_total * per_sd], 0)), used


def shrinkage(estimate: Array, prior_variance: Array) -> tuple[Array, Array]:
    """A shift's posterior mean, as a share of its unshrunk estimate, and its posterior variance.

    All are in units of that estimate's standard error. The posterior can have two modes, so
    neither a mode nor its curvature would do.
    """
    lost = 1 / (1 + np.multiply.outer(SHIFT_WIDTHS**2, prior_variance))
    narrow, wide = (np.log(lost) - estimate**2 * lost) / 2
    chance = expit(wide - narrow + np.log(WIDE_ODDS))
    gap = lost[0] - lost[1]
    kept = 1 - lost[0] + chance * gap
    return kept, kept + chance * (1 - chance) * (gap * estimate) ** 2


def _effective(weighting: Weights, z: Array, used: Array, sites: Groups) -> Array:
    """Cells' weights, which sum at each site to the number of strangers who would say as much."""
    weights = weighting.cells(used)
    if not isinstance(weighting, Clustered):
        return weights
    z, totals = np.where(used, z, 0), np.maximum(sites.sums(weights), 1e-300)
    found, families = weighting.correlation(
        z - (sites.sums(weights * z) / totals)[sites.codes], weights
    )
    correlation = (families * found + ALIKE_FAMILIES) / (families + ALIKE_FAMILIES)
    variances = sites.sums(weights * weighting.design_effects(weights, correlation))
    return weights * (totals / np.maximum(variances, 1e-300))[sites.codes]


def _plausible(z: Array, site: Array, weighting: Weights) -> Array:
    """Gross errors are far from their site's other controls. The average site breaks ties."""
    plausible = np.zeros(z.shape, dtype=bool)
    for code in np.unique(site):
        every = z[rows := np.flatnonzero(site == code)]
        # Someone with many visits must not outvote the others.
        voters = weighting.take(rows).one_each(~np.isnan(every))
        at_site, n = np.where(voters, every, np.nan).T, np.count_nonzero(voters, axis=0)
        tie = np.where((n % 2 == 0) | (n == 1), 0, np.nan)[:, None]
        middle = sorted_quantiles(np.sort(np.hstack([at_site, tie])), [0.5])
        spread = sorted_quantiles(np.sort(np.abs(at_site - middle)), [0.5]) / 0.6745
        spread = np.where(n[:, None] >= MIN_TO_KEEP, np.maximum(spread, 1), 1)
        plausible[rows] = np.abs(every - middle.T) < GROSS_Z * spread.T
    return plausible


def _with_uncertainty(
    base: Regression, offsets: Offsets, precision: Array, covariates: Covariates, weight: Array
) -> Offsets:
    """From the expected information, which holds no one's residual."""
    moved = with_offsets(base, offsets)
    design, m = Design(moved.structure, covariates), len(precision)
    weights, grid = design.column_weights(moved.estimates.coefficients), design.empty_grid(m)
    for panel in design.panels:
        eta = [panel.predictor(k, weights) for k in range(len(moved.family.links))]
        for pair, part in moved.family.expected_information(eta).items():
            rows = weight[panel.rows]
            panel.add_information(grid, pair, np.where(rows > 0, rows * part, 0))
    ridge = np.hstack([np.ones((m, moved.structure.dense_size)), precision.reshape(m, -1)])
    covariance, _ = design.arrow(grid).inverse(ridge)
    return replace(offsets, coupling=covariance.coupling, conditional=covariance.conditional)
