"""The functions of a covariate that a term is made of, and their columns. Their state is data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from centile.arrays import Array
from centile.terms.variables import AVERAGE

_NODES, _NODE_WEIGHTS = legendre.leggauss(4)
POWERS = (-2, -1, -0.5, 0, 0.5, 1, 2, 3)


@dataclass(frozen=True)
class Basis:
    """Row i has `values[:, i]` in the columns `columns[:, i]`, out of `width` columns."""

    values: Array
    columns: Array
    width: int

    @classmethod
    def dense(cls, values: Array) -> Basis:
        columns = np.arange(len(values), dtype=np.int32)[:, None]
        return cls(values, np.broadcast_to(columns, values.shape), len(values))

    @classmethod
    def side_by_side(cls, bases: Sequence[Basis]) -> Basis:
        starts = np.cumsum([0, *(basis.width for basis in bases)]).tolist()
        return cls(
            np.concatenate([basis.values for basis in bases]),
            np.concatenate([b.columns + start for b, start in zip(bases, starts, strict=False)]),
            starts[-1],
        )

    def within(self, codes: Array, levels: int) -> Basis:
        """A copy of the columns for each level, non-zero only on that level's rows."""
        shifted = self.columns + (codes * self.width).astype(np.int32)
        return Basis(self.values, shifted, self.width * levels)

    def matrix(self) -> sparse.csr_array:
        slots, rows = self.values.shape
        starts = np.arange(rows + 1, dtype=np.int32) * slots
        return sparse.csr_array(
            (self.values.T.ravel(), self.columns.T.ravel(), starts), shape=(rows, self.width)
        )


@dataclass(frozen=True)
class Levels:
    """One indicator for each level of a factor."""

    count: int

    def basis(self, codes: Array) -> Basis:
        if np.any(codes == AVERAGE):
            indicators = codes == np.arange(self.count)[:, None]
            return Basis.dense(np.where(codes == AVERAGE, 1 / self.count, indicators))
        return Basis(np.ones((1, len(codes))), codes[None].astype(np.int32), self.count)


@dataclass(frozen=True)
class Powers:
    """Legendre polynomials of x in [0, 1], from degree `lowest` to `highest`."""

    lowest: int
    highest: int

    def basis(self, x: Array) -> Basis:
        return Basis.dense(legendre.legvander(2 * x - 1, self.highest).T[self.lowest :])


@dataclass(frozen=True)
class Spline:
    """Cubic B-splines of x in [0, 1]."""

    inner_knots: tuple[float, ...]

    @classmethod
    def spanning(cls, x: Array, size: int) -> Spline:
        """Knots halfway between even and equal-count spacing, so no stretch goes without."""
        # A coarse histogram keeps any one person's value out of the knots.
        bins = np.bincount(np.minimum((x * 64).astype(np.intp), 63), minlength=64)
        grid = np.linspace(0, 1, 65)
        share = (np.concatenate([[0], np.cumsum(bins)]) / len(x) + grid) / 2
        return cls(tuple(np.interp(np.arange(1, size - 3) / (size - 3), share, grid).tolist()))

    @property
    def knots(self) -> Array:
        return np.array([0.0] * 4 + list(self.inner_knots) + [1.0] * 4)

    def basis(self, x: Array) -> Basis:
        """De Boor's recurrence. Importing SciPy's takes a sixth of the time to score a person."""
        knots = self.knots
        piece = np.searchsorted(knots[4:-4], x, side="right")
        near = x - knots[piece + np.arange(1, 7)[:, None]]
        values = np.zeros((4, len(x)))
        values[0] = 1
        for degree in range(1, 4):
            since, until = near[3 - degree : 3], -near[3 : 3 + degree]
            shares = values[:degree] / (since + until)
            values[:degree] = until * shares
            values[1 : degree + 1] += since * shares
        return Basis(values, (piece + np.arange(4)[:, None]).astype(np.int32), len(knots) - 4)

    def _at_nodes(self) -> tuple[Array, Array]:
        """Heights and second derivatives, weighted so that sums of products are integrals."""
        knots = self.knots
        widths = np.diff(knots[3:-3])[:, None]
        nodes = (knots[3:-4, None] + widths * (_NODES + 1) / 2).ravel()
        root_weights = np.sqrt(widths * _NODE_WEIGHTS / 2).reshape(-1, 1)
        # A central difference is exact for a cubic, and these steps stay inside each piece.
        step = np.repeat(widths / 16, len(_NODES))
        points = (nodes + np.outer([-1, 0, 1], step)).ravel()
        before, at, after = np.split(self.basis(points).matrix() @ np.eye(len(knots) - 4), 3)
        return at * root_weights, (before - 2 * at + after) * root_weights / step[:, None] ** 2

    def roughness(self) -> Array:
        """The matrix of the integral of f''^2."""
        curvatures = self._at_nodes()[1]
        return curvatures.T @ curvatures

    def line_and_bends(self) -> tuple[Array, Array]:
        """Coefficients of the two straight functions, and of the curved ones.

        In the curved ones the integral of f''^2 is proportional to the sum of squares. They are
        orthogonal to lines, and scaled so that unit coefficients give f a mean variance of 1.
        """
        knots, (heights, curvatures) = self.knots, self._at_nodes()
        greville = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
        line = np.column_stack([np.ones(len(greville)), 2 * greville - 1])
        roughness, directions = np.linalg.eigh(curvatures.T @ curvatures)
        bends = directions[:, 2:] / np.sqrt(roughness[2:])
        straight = heights @ line
        bends -= line @ (straight.T @ heights @ bends / (straight**2).sum(axis=0)[:, None])
        return line, bends / np.linalg.norm(heights @ bends)


@dataclass(frozen=True)
class FractionalPowers:
    """A constant, each of POWERS of u = start + span * x, and each of those times log u."""

    start: float
    span: float
    floor: float
    """A shifted variable's margin can reach zero, so u stops here."""

    def basis(self, x: Array) -> Basis:
        log_u = np.log(np.maximum(self.start + self.span * x, self.floor))
        # (u^p - 1) / p spans the same curves as u^p, and is far better conditioned near u = 1.
        first = np.array([np.expm1(p * log_u) / p if p else log_u for p in POWERS])
        repeated = [np.exp(p * log_u) * log_u if p else log_u * log_u for p in POWERS]
        return Basis.dense(np.vstack([np.ones_like(x), first, repeated]))


@dataclass(frozen=True)
class PowersOfLog:
    """Given fractional powers of log(start + span * x). A repeat multiplies by that one's log."""

    start: float
    span: float
    powers: tuple[float, ...]

    def basis(self, x: Array) -> Basis:
        u = np.log(self.start + self.span * x)
        columns: list[Array] = []
        for k, power in enumerate(self.powers):
            plain = u**power if power else np.log(u)
            columns.append(columns[-1] * np.log(u) if k and power == self.powers[k - 1] else plain)
        return Basis.dense(np.array(columns))


@dataclass(frozen=True)
class Products:
    """Products of Legendre polynomials of several variables, one for each row of `degrees`."""

    degrees: tuple[tuple[int, ...], ...]

    def basis(self, x: Array) -> Basis:
        values = np.ones((len(self.degrees), x.shape[1]))
        for position, degrees in zip(x, np.array(self.degrees).T, strict=True):
            values *= legendre.legvander(2 * position - 1, degrees.max()).T[degrees]
        return Basis.dense(values)


Shape = Levels | Powers | Spline | FractionalPowers | PowersOfLog | Products
