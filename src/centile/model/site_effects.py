"""Sites that were not in the reference, as random effects on top of the average site.

Here are the effects, their prior from how the reference's sites differ, and their estimate from
controls, with the rest of the model held as it is. It sees arrays only.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from centile.arrays import Array, PerMeasure, sorted_quantiles
from centile.distributions.base import (
    Evaluated,
    Norm,
    PredictiveDistribution,
    Predicts,
    Tiles,
)
from centile.distributions.regression import Estimates, Regression, predict_panels
from centile.families.base import HALF_LOG_2PI
from centile.methods.auto import GROSS_Z
from centile.methods.preparation import Preparation
from centile.methods.regression import MIN_TO_KEEP
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.groups import Groups
from centile.terms.structure import Predictor, Structure
from centile.terms.variables import AVERAGE, NEW_SITE, SITE, Covariates, Factor, take

SHIFT, SCALE = (0, None), (1, None)
UNSEEN_SHIFT = 1.0
"""In SDs of the measure, when the reference has only one site."""
UNSEEN_SCALE = 0.12
"""For methods that give all sites one spread. Real cohorts' sites differ by about this much."""
LEAST_SHIFT, LEAST_SCALE = 0.1, 0.04
"""An estimate of no spread at all would leave a new site nothing to adapt."""
PRIOR_DF = 4
"""The prior is Student's t, so controls that clearly disagree with it prevail."""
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
    )
    return replace(base, structure=structure, widening="full", estimates=estimates)


def at_new_sites(norm: Norm, offsets: Offsets) -> Predicts:
    moved = with_offsets(base_of(norm), offsets)
    return moved if isinstance(norm, Regression) else _Restandardised(norm, moved)


@dataclass(frozen=True)
class _Restandardised:
    inner: Norm
    outer: Regression

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        inner, size = self.inner.predict(covariates, uncertain)

        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            for rows, tile in inner(measures):
                ((_, outer),) = self.outer.predict(take(covariates, rows), uncertain)[0](measures)
                yield rows, _Composed(tile, outer)

        return tiles_of, size


@dataclass(frozen=True)
class _Composed(PredictiveDistribution):
    """`outer` is the distribution of `inner`'s z."""

    inner: PredictiveDistribution
    outer: PredictiveDistribution

    def fitted_z(self, y: Array) -> Array:
        return self.outer.fitted_z(self.inner.fitted_z(y))

    def z(self, y: Array) -> Array:
        return self.outer.z(self.inner.fitted_z(y))

    def fitted_quantile(self, z: Array) -> Array:
        return self.inner.fitted_quantile(self.outer.fitted_quantile(z))

    def quantile(self, z: Array) -> Array:
        return self.inner.fitted_quantile(self.outer.quantile(z))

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


@np.errstate(all="ignore")
def site_spread(preparation: Preparation, norm: Norm, typical: Covariates, seen: Array) -> Array:
    """(measures, kinds of effect): SDs on the link scale.

    `typical` is one row, and `seen` is (measures, sites): where each measure had values.
    """
    base, sites = base_of(norm), seen.sum(axis=1)
    average = {**typical, SITE: np.array([AVERAGE])}
    per_sd = link_per_sd(base, average)

    spreads = {}
    if base.structure.group == SITE:
        spreads = dict(zip(base.structure.grouped, base.estimates.group_sd.T, strict=True))
    if not spreads.keys() >= {SHIFT, SCALE}:
        shift, scale = _measured(norm, preparation, average, seen)
        # A shift alone moves the spread of z a little, in a family that is not normal.
        varies = preparation.harmonised or _has_site(base, parameter=1)
        spreads = {
            SHIFT: shift * per_sd,
            SCALE: scale if varies else UNSEEN_SCALE + 0 * scale,
        } | spreads
    # A spread that was estimated from a few sites is itself uncertain.
    allowance = np.sqrt((sites + 1) / np.maximum(sites - 1, 1))
    seen_spread = np.maximum(spreads[SHIFT] * allowance, LEAST_SHIFT * per_sd)
    spreads[SHIFT] = np.where(sites > 1, seen_spread, UNSEEN_SHIFT * per_sd)
    spreads[SCALE] = np.where(sites > 1, np.maximum(spreads[SCALE], LEAST_SCALE), UNSEEN_SCALE)
    sd = np.column_stack([spreads[kind] for kind in kinds_of(base)])
    return np.where(np.isfinite(sd) & (sd > 0), sd, 1.0)


def link_per_sd(base: Regression, row: Covariates) -> Array:
    """For each measure, the change in mu, on its link scale, that moves the median by one SD."""
    design = Design(base.structure, row, with_products=False)
    ((_, tile),) = predict_panels(base.family, design, base.estimates, "none", uncertain=False)
    median = base.family.quantile(np.zeros(()), tile.eta)
    return 1 / np.abs(base.family.z_gradient(median, tile.eta)[0][0])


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


@np.errstate(all="ignore")
def estimate_offsets(
    base: Regression, sd: Array, y: Array, sites: int, covariates: Covariates, typical: Covariates
) -> tuple[Offsets, Array]:
    """The sites' effects, and the cells that were used. `y` has NaN where there is no value.

    `sd` is the prior's scale for each kind of effect, and `typical` one made-up person.
    """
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

    median, standard = family.quantile(np.zeros(()), average), estimates.scale.forward(y)
    used = _plausible(family.z(standard, average), groups.codes)
    standard = np.where(used, standard, median)
    # Steps use the observed curvature, but never less than a typical control's.
    least = [family.z_gradient(median, average)[0] ** 2, np.array(2.0)]

    def total(cells: Array) -> Array:
        return groups.sums(np.where(used, cells, 0)).T

    m, r = sd.shape
    effects, variance = np.zeros((m, sites, r)), np.zeros((m, sites, r))
    for _ in range(MAX_STEPS):
        eta, each = list(average), effects[:, groups.codes].T
        for parameter, loading, effect in zip(parameters, loadings, each, strict=True):
            eta[parameter] = eta[parameter] + loading * effect
        _, score, observed = family.derivatives(standard, eta)
        floors = {0: least[0] * np.exp(-2 * each[1]), 1: least[1]}
        weights = {k: np.maximum(observed[k, k], floors.get(k, 1.0)) for k in set(parameters)}
        precision = (PRIOR_DF + 1) / (PRIOR_DF * sd[:, None] ** 2 + effects**2 + variance)
        gradient, curvature = -precision * effects, precision[..., None] * np.eye(r)
        for j, k in enumerate(parameters):
            gradient[..., j] += total(loadings[j] * score[k])
            for i in (i for i in range(r) if parameters[i] == k):
                curvature[..., j, i] += total(loadings[j] * loadings[i] * weights[k])
        broken = ~np.isfinite(curvature.sum(axis=(2, 3)) + gradient.sum(axis=2))
        curvature[broken], gradient[broken] = np.eye(r), 0
        inverse = np.linalg.inv(curvature)
        variance = np.einsum("mgrr->mgr", inverse)
        # As in REML, the scale allows for what the shift uses up.
        gradient[..., 1] += 1 - precision[..., 0] * variance[..., 0]
        step = (inverse @ gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step / (3 * sd[:, None])).max(axis=2, keepdims=True), 1)
        effects += step
        settled = (np.abs(step) < TOLERANCE * np.sqrt(variance)).all(axis=2) & ~broken
        if np.all(settled | broken):
            break

    counts = groups.counts(used).T
    known = settled & (counts > 0)
    effects = np.where(known[..., None], effects, 0).swapaxes(1, 2)
    precision = np.where(known[..., None], precision, sd[:, None] ** -2).swapaxes(1, 2)
    offsets = replace(Offsets.prior(base, sd, sites), effects=effects, known=known)
    # How a site's effects depend on the curves would give away the ages of a few controls.
    few = np.bincount(groups.codes, minlength=sites)[groups.codes] < MIN_TO_KEEP
    masked = {n: np.where(few, typical[n], v) if n in typical else v for n, v in covariates.items()}
    return _with_uncertainty(base, offsets, precision, masked, used & known.T[groups.codes]), used


def _plausible(z: Array, site: Array) -> Array:
    """Gross errors are far from their site's other controls. The average site breaks ties."""
    plausible = np.zeros(z.shape, dtype=bool)
    for code in np.unique(site):
        at_site = z[site == code].T
        n = np.count_nonzero(~np.isnan(at_site), axis=1)
        tie = np.where((n % 2 == 0) | (n == 1), 0, np.nan)[:, None]
        distance = np.abs(at_site - sorted_quantiles(np.sort(np.hstack([at_site, tie])), [0.5]))
        spread = sorted_quantiles(np.sort(distance), [0.5]) / 0.6745
        spread = np.where(n[:, None] >= MIN_TO_KEEP, np.maximum(spread, 1), 1)
        plausible[site == code] = (distance < GROSS_Z * spread).T
    return plausible


def _with_uncertainty(
    base: Regression, offsets: Offsets, precision: Array, covariates: Covariates, used: Array
) -> Offsets:
    """From the expected information, which holds no one's residual."""
    moved = with_offsets(base, offsets)
    design, m = Design(moved.structure, covariates), len(precision)
    weights, grid = design.column_weights(moved.estimates.coefficients), design.empty_grid(m)
    for panel in design.panels:
        eta = [panel.predictor(k, weights) for k in range(len(moved.family.links))]
        for pair, part in moved.family.expected_information(eta).items():
            panel.add_information(grid, pair, np.where(used[panel.rows], part, 0))
    ridge = np.hstack([np.ones((m, moved.structure.dense_size)), precision.reshape(m, -1)])
    covariance, _ = design.arrow(grid).inverse(ridge)
    return replace(offsets, coupling=covariance.coupling, conditional=covariance.conditional)
