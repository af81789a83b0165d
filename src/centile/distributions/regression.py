"""A family whose parameters are sums of terms: the norm of all methods but the windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from centile.arrays import UNKNOWN, Array, PerMeasure
from centile.distributions.base import INTERVAL_Z, Evaluated, PredictiveDistribution, Tiles
from centile.families import ALL_FAMILIES, Eta, Family, Pairs
from centile.families.base import HALF_LOG_2PI
from centile.families.support import Support
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.structure import Structure
from centile.terms.variables import SITE, Covariates

OUTER_Z = 2.326
"""The widening matches the fit's uncertainty at the median and at the 1st and 99th centiles."""
FARTHEST_Z = 4.0
"""Beyond this a linearised standard error means little, so it is held at its value here."""
Widening = Literal["none", "mean", "full", "unknown"]
"""What of the fit's own uncertainty z allows for: nothing, the location's, or all of it. An
imported model's is unknown, so it has no intervals either."""
NOTABLE_SHAPE = 0.06


@dataclass(frozen=True)
class Scale(PerMeasure):
    """(warp(y) - centre) / spread, where warp(y) is asinh(bend y) / bend, or y if bend is 0.

    The warp is a log scale that also takes zeros and negative values.
    """

    centre: Array
    spread: Array
    bend: Array

    @classmethod
    def identity(cls, measures: int) -> Scale:
        return cls(np.zeros(measures), np.ones(measures), np.zeros(measures))

    def forward(self, y: Array) -> Array:
        return (self._warped(np.arcsinh, y) - self.centre) / self.spread

    def of_cells(self, y: Array) -> Array:
        """As `forward`, where `y` may have a last axis for the two ends of intervals."""
        return (
            self.forward(y)
            if y.ndim == 2
            else np.moveaxis(self.forward(np.moveaxis(y, 2, 0)), 0, 2)
        )

    def backward(self, standard: Array) -> Array:
        return self._warped(np.sinh, standard * self.spread + self.centre)

    def log_slope(self, y: Array) -> Array:
        if not len(bent := np.flatnonzero(self.bend)):
            return np.broadcast_to(-np.log(self.spread), y.shape)
        slopes = np.zeros(y.shape) - np.log(self.spread)
        slopes[..., bent] -= np.log(np.hypot(1, (self.bend * y)[..., bent]))
        return slopes

    def _warped(self, function: np.ufunc, y: Array) -> Array:
        if not len(bent := np.flatnonzero(self.bend)):
            return y
        bend, warped = self.bend[bent], y + np.zeros(len(self.bend))
        warped[..., bent] = function(bend * warped[..., bent]) / bend
        return warped


@dataclass(frozen=True)
class Parametric(PredictiveDistribution):
    family: Family
    scale: Scale
    eta: Eta
    covariance: Pairs
    """Of the parameters in each row, with the variances halved."""
    widening: Widening

    def fitted_z(self, y: Array) -> Array:
        return self.family.z(self.scale.forward(y), self.eta)

    def rough_z(self, y: Array) -> Array:
        if self.family.support.bounded:  # These are not in units of their spread.
            return self.fitted_z(y)
        # NumPy's exp and log are several times quicker in single precision.
        standard = np.clip(self.scale.forward(y), -1e9, 1e9, dtype=np.float32, casting="same_kind")
        return self.family.z(standard, [part.astype(np.float32) for part in self.eta])

    def fitted_quantile(self, z: Array) -> Array:
        return self.scale.backward(self.family.quantile(z, self.eta))

    def z(self, y: Array) -> Array:
        return self._widened(self.fitted_z(y), with_slope=False)[0]

    def quantile(self, z: Array) -> Array:
        if self.widening in ("mean", "full"):
            spread, heaviness = self._widening(z)
            z = spread * np.sinh(heaviness * z) / heaviness
        return self.fitted_quantile(z)

    def evaluate(self, y: Array) -> Evaluated:
        standard = self.scale.forward(y)
        fitted_z = self.family.z(standard, self.eta)
        z, log_slope = self._widened(fitted_z)
        log_slope = log_slope + self.family.log_slope(standard, fitted_z, self.eta)
        log_density = log_slope + self.scale.log_slope(y) - 0.5 * z * z - HALF_LOG_2PI
        far = np.nonzero(np.abs(fitted_z) > FARTHEST_Z)
        eta = [np.broadcast_to(part, y.shape)[far] for part in self.eta]
        standard[far] = self.family.quantile(np.copysign(FARTHEST_Z, fitted_z[far]), eta)
        variance = self._variance(self.family.z_gradient(standard, self.eta))
        return Evaluated(z, log_density, fitted_z, np.sqrt(variance))

    def standard_error(self, z: Array) -> Array:
        return np.sqrt(self._variance_at(z))

    def band(self, z: Array) -> tuple[Array, Array]:
        """The values whose own intervals hold `z`, as in Wilson's interval for a proportion.

        The error grows outwards, so the band reaches farther into the tail than out of it. With
        the variance taken as a parabola in z, each end is the root of a quadratic.
        """
        if self.widening != "full":
            return super().band(z)
        near = np.clip(z, -FARTHEST_Z, FARTHEST_Z)
        lower, middle, upper = (INTERVAL_Z**2 * self._variance_at(near + k) for k in (-1, 0, 1))
        slope, bend = (upper - lower) / 2, (upper + lower) / 2 - middle
        root = np.sqrt(np.maximum(slope * slope + 4 * (1 - bend) * middle, 0))

        def end(side: int) -> Array:
            reach, room = (
                2 * middle / np.maximum(root - side * slope, 1e-9),
                FARTHEST_Z - side * near,
            )
            farthest = middle + (side * slope + bend * room) * room
            reach = np.where(
                farthest > room * room, np.sqrt(np.abs(farthest)), np.minimum(reach, room)
            )
            return self.fitted_quantile(z + side * reach)

        return end(-1), end(1)

    def _variance_at(self, z: Array) -> Array:
        family, eta = self.family, self.eta
        if family.support.bounded:
            return self._variance(family.z_gradient(family.quantile(z, eta), eta))
        # In a location-scale family, all rows share this work if they share a shape.
        plain = [np.zeros(()), np.zeros(()), *eta[2:]]
        by_mu, *others = family.z_gradient(family.quantile(z, plain), plain)
        return self._variance([by_mu * self._precision, *others])

    @cached_property
    def _precision(self) -> Array:
        return np.exp(-self.eta[1]) + 0 * self.eta[0]

    def _variance(self, gradient: Sequence[Array]) -> Array:
        if self.widening == "unknown":
            return np.full(gradient[0].shape, np.nan)
        half = np.zeros(())
        for k, outer in enumerate(gradient):
            inner = self.covariance[0, k] * gradient[0]
            for j in range(1, k + 1):
                inner += self.covariance[j, k] * gradient[j]
            half = half + inner * outer
        return np.maximum(2 * half, 1e-300)

    @cached_property
    def _widening_terms(self) -> tuple[Array, Array, Array]:
        """With var(z) near a + c z^2 on each side, a new person's z is t-like.

        The map asinh(k z / s) / k, with s^2 = 1 + a + c and k^2 = 3c, matches that to second
        order, and is ordered and invertible everywhere.
        """
        if self.widening == "mean":
            # z = (y - mu) / sigma, on the warped scale if there is one.
            tiny = np.array(1e-8)
            return np.sqrt(1 + 2 * self.covariance[0, 0] * np.exp(-2 * self.eta[1])), tiny, tiny
        middle, lower, upper = (self._variance_at(np.array(z)) for z in (0.0, -OUTER_Z, OUTER_Z))
        lower, upper = (np.maximum(v - middle, 1e-12) / OUTER_Z**2 for v in (lower, upper))
        return np.sqrt(1 + middle + (lower + upper) / 2), np.sqrt(3 * lower), np.sqrt(3 * upper)

    def _widening(self, z: Array) -> tuple[Array, Array]:
        spread, lower, upper = self._widening_terms
        if not np.ndim(z):
            return spread, lower if z < 0 else upper
        return spread, np.where(z < 0, lower, upper)

    def _widened(self, fitted_z: Array, with_slope: bool = True) -> tuple[Array, Array]:
        """z, and the log of its slope in the fitted z."""
        if self.widening in ("none", "unknown"):
            return fitted_z, np.zeros(())
        spread, heaviness = self._widening(fitted_z)
        angle = np.arcsinh(heaviness * fitted_z / spread)
        return angle / heaviness, -np.log(spread * np.cosh(angle)) if with_slope else np.zeros(())


@dataclass(frozen=True)
class Estimates(PerMeasure):
    scale: Scale
    coefficients: Array
    covariance: Covariance
    group_sd: Array
    """The SD of each kind of group effect, on the standardised link scale."""
    precision: Array = UNKNOWN
    """Of each dense coefficient's prior, which says how far smoothing has pulled it to zero."""

    @classmethod
    def blank(cls, structure: Structure, m: int) -> Estimates:
        p, r, g = structure.dense_size, len(structure.grouped), structure.groups
        covariance = Covariance(
            np.zeros((m, p, p)), np.zeros((m, r * g, p)), np.zeros((m, r, r, g))
        )
        scale = Scale.identity(m)
        return cls(
            scale,
            np.zeros((m, structure.size)),
            covariance,
            np.zeros((m, r)),
            np.zeros((m, p), np.float32),
        )


def predict_panels(
    family: Family, design: Design, estimates: Estimates, widening: Widening, uncertain: bool
) -> Iterator[tuple[slice, Parametric]]:
    weights = design.column_weights(estimates.coefficients)
    grid = design.covariance_grid(estimates.covariance) if uncertain else None
    for panel in design.panels:
        eta = [panel.predictor(k, weights) for k in range(len(family.links))]
        covariance = {} if grid is None else panel.quadratic_parts(grid)
        yield panel.rows, Parametric(family, estimates.scale, eta, covariance, widening)


@dataclass(frozen=True)
class Regression:
    family_name: str
    structure: Structure
    widening: Widening
    estimates: Estimates

    @property
    def family(self) -> Family:
        return ALL_FAMILIES[self.family_name]

    @property
    def support(self) -> Support:
        return self.family.support

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        design = Design(self.structure, covariates, uncertain)

        def tiles_of(measures: Array) -> Iterator[tuple[slice, Parametric]]:
            return predict_panels(
                self.family, design, self.estimates[measures], self.widening, uncertain
            )

        return tiles_of, design.block_size

    def describe(self, measure: int) -> list[str]:
        structure, estimates = self.structure, self.estimates
        words = ["on a log scale"] if estimates.scale.bend[measure] else []
        intercepts = estimates.coefficients[measure, structure.starts[:-1]]
        constant_shape = not any(predictor.terms for predictor in structure.predictors[2:])
        if self.family_name.startswith(("shasho", "shash-centred")) and constant_shape:
            words.append(_one_of(intercepts[2], "skewed left", "about symmetric", "skewed right"))
            words.append(_one_of(intercepts[3], "heavy tails", "about normal tails", "light tails"))
        sds = dict(zip(structure.grouped, estimates.group_sd[measure], strict=True))
        if structure.group == SITE and (0, None) in sds:
            shift = sds[0, None] / self.family.link_spread(list(intercepts))
            words.append(f"sites shift it by about {shift:.2f} sigma")
        if structure.group == SITE and (1, None) in sds:
            words.append(f"sites change its spread by about {sds[1, None]:.0%}")
        return words


def _one_of(shape: float, below: str, near: str, above: str) -> str:
    return below if shape < -NOTABLE_SHAPE else above if shape > NOTABLE_SHAPE else near
