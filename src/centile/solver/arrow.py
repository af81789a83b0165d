"""Symmetric matrices shaped like an arrow: a dense corner, and one small block for each group.

Groups are eliminated block by block, so time and memory grow linearly with their number.
Axes are m (measures), p (dense coefficients), r (grouped parameters) and g (groups).
"""

from dataclasses import dataclass

import numpy as np
import scipy  # Its linalg loads on first use, which spares the commands that fit nothing.

from centile.arrays import Array, PerMeasure


@dataclass(frozen=True)
class Covariance(PerMeasure):
    """The inverse of an arrow: dense coefficients, and group effects given those."""

    dense: Array
    """(m, p, p): the covariance of the dense coefficients."""
    coupling: Array
    """(m, r * g, p): minus the regression of the group effects on them."""
    conditional: Array
    """(m, r, r, g): the covariance left within each group."""

    def times(self, vectors: Array) -> Array:
        p, (_, r, _, g) = self.dense.shape[-1], self.conditional.shape
        grouped = vectors[:, p:]
        reduced = vectors[:, None, :p] - grouped[:, None] @ self.coupling
        dense = self.dense @ reduced.mT
        within = (self.conditional * grouped.reshape(len(vectors), 1, r, g)).sum(axis=2)
        effects = within.reshape(grouped.shape) - (self.coupling @ dense)[..., 0]
        return np.concatenate([dense[..., 0], effects], axis=1)

    def conditional_diagonal(self) -> Array:
        return np.einsum("maag->mag", self.conditional).reshape(self.coupling.shape[:2])

    def diagonal(self) -> Array:
        inherited = np.vecdot(self.coupling @ self.dense, self.coupling)
        dense = np.einsum("mii->mi", self.dense)
        return np.concatenate([dense, self.conditional_diagonal() + inherited], axis=1)


@dataclass(frozen=True)
class Arrow(PerMeasure):
    dense: Array
    """(m, p, p)"""
    cross: Array
    """(m, r * g, p)"""
    blocks: Array
    """(m, r, r, g)"""

    def diagonal(self) -> Array:
        grouped = np.einsum("maag->mag", self.blocks).reshape(self.cross.shape[:2])
        return np.concatenate([np.einsum("mii->mi", self.dense), grouped], axis=1)

    def inverse(self, ridge: Array) -> tuple[Covariance, Array]:
        """The inverse after adding `ridge` to the diagonal, and where that is positive definite."""
        m, r, _, g = self.blocks.shape
        p = self.dense.shape[-1]
        blocks = self.blocks.copy()
        np.einsum("maag->mag", blocks)[...] += ridge[:, p:].reshape(m, r, g)
        conditional, definite = _invert_blocks(blocks)
        coupling = np.einsum("mabg,mbgp->magp", conditional, self.cross.reshape(m, r, g, p))
        coupling = coupling.reshape(m, r * g, p)
        schur = self.dense - self.cross.mT @ coupling
        np.einsum("mii->mi", schur)[...] += ridge[:, :p]
        # NumPy's batched Cholesky cannot say which matrix failed. Each transpose is a Fortran
        # array, which LAPACK overwrites with its inverse Cholesky factor.
        for index, matrix in enumerate(schur.mT):
            factor, failed = scipy.linalg.lapack.dpotrf(matrix, 1, 1, 1)
            if failed:
                definite[index], matrix[...] = False, 0
            else:
                scipy.linalg.lapack.dtrtri(factor, 1, 0, 1)
        dense = schur @ schur.mT
        return Covariance(dense, coupling, conditional), definite & np.isfinite(dense[:, 0, 0])


def _invert_blocks(blocks: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination of all the tiny blocks at once, in place."""
    definite = np.ones(len(blocks), dtype=bool)
    for k in range(blocks.shape[1]):
        pivot = blocks[:, k, k]
        definite &= (pivot > 0).all(axis=1)
        inverse = 1 / pivot
        column, row = blocks[:, :, k].copy(), blocks[:, k] * inverse[:, None]
        blocks -= column[:, :, None] * row[:, None]
        blocks[:, k], blocks[:, :, k] = row, column * -inverse[:, None]
        blocks[:, k, k] = inverse
    return blocks, definite
