"""Sites that were not in the reference, as random effects on top of the average site.

Here are the effects, and their estimate from controls, with the rest of the model held as it is. It
sees arrays only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from centile.arrays import (
    Array,
    PerMeasure,
    all_present,
    sorted_quantiles,
)
from centile.distributions.base import (
    INTERVAL_Z,
    Evaluated,
    Norm,
    PredictiveDistribution,
    Predicts,
    Tiles,
)
from centile.distributions.regression import Estimates, Regression, predict_panels
from centile.distributions.tabulated import StoredCurves
from centile.families.base import HALF_LOG_2PI
from centile.families.intervals import Intervals
from centile.methods.auto import GROSS_Z
from centile.methods.regression import MIN_TO_KEEP
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.groups import Groups
from centile.terms.structure import Predictor, Structure
from centile.terms.variables import NEW_SITE, SITE, Covariates, Factor, take
from centile.terms.weights import EQUAL, Clustered, Weights

SHIFT, SCALE = (0, None), (1, None)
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
class Offsets(PerMeasure):
    """New sites' effects and their uncertainty, laid out as in `Covariance`."""

    effects: Array
    """(measures, kinds of effect, sites)"""
    coupling: Array
    conditional: Array
    known: Array
    """(measures, sites): whether any control had the measure."""

    @classmethod
    def prior(cls, base: Regression, sd: Array, sites: int) -> "Offsets":
        m, r = sd.shape
        conditional = np.repeat((np.eye(r) * sd[:, None] ** 2)[..., None], sites, axis=3)
        coupling = np.zeros((m, r * sites, base.structure.dense_size))
        return cls(np.zeros((m, r, sites)), coupling, conditional, np.ones((m, sites), dtype=bool))

    def of_sites(self, sites: Array) -> "Offsets":
        coupling = self.coupling.reshape(*self.effects.shape, -1)[:, :, sites]
        return Offsets(
            self.effects[..., sites],
            coupling.reshape(len(coupling), -1, self.coupling.shape[-1]),
            self.conditional[..., sites],
            self.known[:, sites],
        )

    def fill(self, site: int, other: "Offsets", theirs: int) -> None:
        """In place, for the measures that only the other knows."""
        gaps = ~self.known[:, site] & other.known[:, theirs]
        sites, others = self.known.shape[1], other.known.shape[1]
        self.coupling[gaps, site::sites] = other.coupling[gaps, theirs::others]
        for name in ("effects", "conditional", "known"):
            getattr(self, name)[..., site][gaps] = getattr(other, name)[..., theirs][gaps]

    def beside(self, other: "Offsets") -> "Offsets":
        both = (self, other)
        coupling = np.concatenate([o.coupling.reshape(*o.effects.shape, -1) for o in both], axis=2)
        return Offsets(
            np.concatenate([part.effects for part in both], axis=2),
            coupling.reshape(len(coupling), -1, self.coupling.shape[-1]),
            np.concatenate([part.conditional for part in both], axis=3),
            np.concatenate([part.known for part in both], axis=1),
        )


@dataclass(frozen=True)
class Adaptation:
    sites: tuple[str, ...] = ()
    controls: tuple[int, ...] = ()
    offsets: tuple[Offsets, ...] = ()
    """One for each stratum."""


def base_of(norm: Norm) -> Regression:
    """What a site's effects act on: a regression's parameters, or else the norm's own z."""
    if isinstance(norm, Regression):
        return norm
    structure = Structure({}, (Predictor((), np.ones((1, 1))),) * 2)
    return Regression("normal", structure, "none", Estimates.blank(structure, norm.estimates.count))


def kinds_of(base: Regression) -> tuple[tuple[int, str | None], ...]:
    """A shift, a scale, and whatever else the reference's sites differ in."""
    fitted = base.structure.grouped if base.structure.group == SITE else ()
    return tuple(dict.fromkeys([SHIFT, SCALE, *fitted]))


def with_offsets(base: Regression, offsets: Offsets) -> Regression:
    (m, r, sites), old = offsets.effects.shape, base.estimates
    variables = {**base.structure.variables, NEW_SITE: Factor(("",) * sites, 0)}
    structure = Structure(variables, base.structure.predictors, NEW_SITE, kinds_of(base))
    dense = old.coefficients[:, : structure.dense_size]
    estimates = Estimates(
        old.scale,
        np.hstack([dense, offsets.effects.reshape(m, -1)]),
        Covariance(old.covariance.dense, offsets.coupling, offsets.conditional),
        np.zeros((m, r)),
        old.precision,
    )
    return replace(base, structure=structure, widening="full", estimates=estimates)


def ruler_of(norm: Norm) -> Norm:
    """For a norm that is no regression, the one in whose z a site's effects are measured.

    A window's own z is ragged in the tails, which is where a shifted site's people lie.
    """
    return norm.smoothed() if isinstance(norm, StoredCurves) and norm.moves_values else norm


def at_new_sites(norm: Norm, offsets: Offsets) -> Predicts:
    moved = with_offsets(base_of(norm), offsets)
    return moved if isinstance(norm, Regression) else _Restandardised(norm, ruler_of(norm), moved)


@dataclass(frozen=True)
class _Restandardised:
    inner: Norm
    ruler: Norm
    outer: Regression

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        inner, size = self.inner.predict(covariates, uncertain)
        rulers, _ = self.ruler.predict(covariates, False)

        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            for (rows, tile), (_, ruler) in zip(inner(measures), rulers(measures), strict=True):
                ((_, outer),) = self.outer.predict(take(covariates, rows), uncertain)[0](measures)
                moved = tile if self.ruler is self.inner else _Moved(tile, ruler, outer)
                yield rows, _Composed(moved, outer)

        return tiles_of, size


@dataclass(frozen=True)
class _Moved(PredictiveDistribution):
    """Values are moved along `ruler` to the average site, and `inner` gives their z there.

    That z is then given the site's effects, which `_Composed` takes out with their uncertainty.
    """

    inner: PredictiveDistribution
    ruler: PredictiveDistribution
    site: PredictiveDistribution

    @cached_property
    def _widening(self) -> Array:
        """A window's outer centiles are uncertain, and lie too far in."""
        return np.hypot(1, self.inner.standard_error(np.array(INTERVAL_Z)))

    def _at_average(self, y: Array) -> Array:
        return self.ruler.fitted_quantile(self.site.fitted_z(self.ruler.fitted_z(y)))

    def fitted_z(self, y: Array) -> Array:
        return self.site.fitted_quantile(self.inner.fitted_z(self._at_average(y)) / self._widening)

    def fitted_quantile(self, z: Array) -> Array:
        at_average = self.inner.fitted_quantile(self.site.fitted_z(z) * self._widening)
        return self.ruler.fitted_quantile(
            self.site.fitted_quantile(self.ruler.fitted_z(at_average))
        )

    def standard_error(self, z: Array) -> Array:
        return self.inner.standard_error(self.site.fitted_z(z))

    def evaluate(self, y: Array) -> Evaluated:
        moved = self._at_average(y)
        steps = self.ruler.evaluate(y), self.ruler.evaluate(moved), self.inner.evaluate(moved)
        there, back, own = (step.log_density + step.z**2 / 2 for step in steps)
        z = self.site.fitted_quantile(steps[2].z / self._widening)
        log_density = there - back + own - np.log(self._widening) - z**2 / 2
        return Evaluated(z, log_density, z, steps[2].standard_error)


@dataclass(frozen=True)
class _Composed(PredictiveDistribution):
    """`outer` is the distribution of `inner`'s z."""

    inner: PredictiveDistribution
    outer: PredictiveDistribution

    def fitted_z(self, y: Array) -> Array:
        return self.outer.fitted_z(self.inner.fitted_z(y))

    def z(self, y: Array) -> Array:
        return self.outer.z(self.inner.z(y))

    def fitted_quantile(self, z: Array) -> Array:
        return self.inner.fitted_quantile(self.outer.fitted_quantile(z))

    def quantile(self, z: Array) -> Array:
        return self.inner.quantile(self.outer.quantile(z))

    def standard_error(self, z: Array) -> Array:
        inner = self.inner.standard_error(self.outer.fitted_quantile(z))
        return np.hypot(self.outer.standard_error(z), np.nan_to_num(inner))

    def evaluate(self, y: Array) -> Evaluated:
        first = self.inner.evaluate(y)
        second = self.outer.evaluate(first.z)
        return second._replace(
            log_density=second.log_density + first.log_density + first.z**2 / 2 + HALF_LOG_2PI,
            standard_error=np.hypot(second.standard_error, np.nan_to_num(first.standard_error)),
        )


def link_per_sd(base: Regression, row: Covariates) -> Array:
    """For each measure, the change in mu, on its link scale, that moves the median by one SD."""
    design = Design(base.structure, row, with_products=False)
    ((_, tile),) = predict_panels(base.family, design, base.estimates, "none", uncertain=False)
    median = base.family.quantile(np.zeros(()), tile.eta)
    return 1 / np.abs(base.family.z_gradient(median, tile.eta)[0][0])


@dataclass(frozen=True)
class Evidence(PerMeasure):
    """What controls say of each site's shift with no prior, in SDs. Both are (measures, sites)."""

    information: Array
    total: Array
    """The estimate, times its information."""

    @classmethod
    def none(cls, measures: int, sites: int) -> "Evidence":
        return cls(*np.zeros((2, measures, sites)))

    def from_others(self, levels: Sequence["Evidence"]) -> "Evidence":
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
