"""Sites that were not in the reference, as random effects on top of the average site.

Here are the effects, and the distributions that they give. It sees arrays only.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from centile.arrays import Array, PerMeasure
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
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.structure import Predictor, Structure
from centile.terms.variables import NEW_SITE, SITE, Covariates, Factor, take

SHIFT, SCALE = (0, None), (1, None)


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
    def prior(cls, base: Regression, sd: Array, sites: int) -> Offsets:
        m, r = sd.shape
        conditional = np.repeat((np.eye(r) * sd[:, None] ** 2)[..., None], sites, axis=3)
        coupling = np.zeros((m, r * sites, base.structure.dense_size))
        return cls(np.zeros((m, r, sites)), coupling, conditional, np.ones((m, sites), dtype=bool))

    def of_sites(self, sites: Array) -> Offsets:
        coupling = self.coupling.reshape(*self.effects.shape, -1)[:, :, sites]
        return Offsets(
            self.effects[..., sites],
            coupling.reshape(len(coupling), -1, self.coupling.shape[-1]),
            self.conditional[..., sites],
            self.known[:, sites],
        )

    def fill(self, site: int, other: Offsets, theirs: int) -> None:
        """In place, for the measures that only the other knows."""
        gaps = ~self.known[:, site] & other.known[:, theirs]
        sites, others = self.known.shape[1], other.known.shape[1]
        self.coupling[gaps, site::sites] = other.coupling[gaps, theirs::others]
        for name in ("effects", "conditional", "known"):
            getattr(self, name)[..., site][gaps] = getattr(other, name)[..., theirs][gaps]

    def beside(self, other: Offsets) -> Offsets:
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


def effect_kinds(base: Regression) -> tuple[tuple[int, str | None], ...]:
    """A shift, a scale, and whatever else the reference's sites differ in."""
    fitted = base.structure.grouped if base.structure.group == SITE else ()
    return tuple(dict.fromkeys([SHIFT, SCALE, *fitted]))


def with_offsets(base: Regression, offsets: Offsets) -> Regression:
    (m, r, sites), old = offsets.effects.shape, base.estimates
    variables = {**base.structure.variables, NEW_SITE: Factor(("",) * sites, 0)}
    structure = Structure(variables, base.structure.predictors, NEW_SITE, effect_kinds(base))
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
