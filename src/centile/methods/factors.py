"""A factor model of z-scores, and what it says of each measure given a person's others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from centile.arrays import Array, zero_filled
from centile.parallel import slices
from centile.terms.groups import Groups

FARTHEST = 4.0
"""A z is held here when it informs on others, so that one failed region does not spread."""
LEAST_UNIQUE, LEAST_PAIRS = 0.04, 10
POWER_STEPS, EM_STEPS = 3, 10
BATCH_CELLS = 4_000_000
LEAST_OVERLAP = 0.5
"""If under this share of people have some pair of measures, the pairs' correlations are of
different people. They can then contradict one another, so the factors are fitted to the rows."""


class Factors(NamedTuple):
    """The correlation is loadings @ loadings.T + diag(unique)."""

    loadings: Array
    unique: Array


class Conditional(NamedTuple):
    focal: Array
    """(rows, measures): each z given the row's others."""
    distance: Array
    """The squared Mahalanobis distance, over the measures that each row has."""


class Sums(NamedTuple):
    products: Array
    """(measures, measures)"""
    pairs: Array
    """How many terms each has. It is one number if no cell is missing."""


def product_sums(z: Array) -> Sums:
    held = np.clip(z, -FARTHEST, FARTHEST, dtype=np.float32, casting="same_kind")
    absent = np.isnan(held)
    held[absent], whole = 0, ~absent.any(axis=1)
    partial = (~absent[~whole]).astype(np.float32)
    pairs = np.array(np.count_nonzero(whole), np.float32)
    return Sums(held.T @ held, partial.T @ partial + pairs if len(partial) else pairs)


def fit_factors(z: Array, sums: Sums, count: int, without: slice = slice(0)) -> Factors:
    """By maximum likelihood, with the EM algorithm started from the principal components.

    `sums` are the `product_sums` of `z`, `without` some rows.
    """
    products = sums.products / np.maximum(sums.pairs, 1)
    if sums.pairs.min() < LEAST_PAIRS:
        apart = np.broadcast_to(sums.pairs, products.shape) < LEAST_PAIRS
        # Measures that few people have together are taken to share one factor, not to be unrelated.
        np.fill_diagonal(apart, True)
        means = np.sum(products * ~apart, axis=1) / np.maximum(np.sum(~apart, axis=1), 1)
        np.fill_diagonal(apart, False)
        guess = np.outer(means, means) / max(np.abs(means).mean(), 1e-6)
        products[apart] = np.clip(guess, -0.9, 0.9)[apart]
    np.fill_diagonal(products, np.where(np.diag(products) > 1e-6, np.diag(products), 1))
    sd = np.sqrt(np.diag(products))[:, None]

    def correlated(vectors: Array) -> Array:
        """Single precision is ample for a sample's correlations, and twice as quick."""
        return (products @ (vectors / sd).astype(np.float32)).astype(float) / sd

    basis = np.random.default_rng(0).standard_normal((len(sd), count))
    for _ in range(POWER_STEPS):
        basis = _orthonormal(correlated(basis))
    variances, turn = np.linalg.eigh(basis.T @ correlated(basis))
    loadings = basis @ turn * np.sqrt(np.maximum(variances, 0) * 0.8)

    identity = np.eye(count)

    def step(loadings: Array, unique: Array) -> Factors:
        scaled = loadings / unique[:, None]
        left = _inverse(identity + loadings.T @ scaled)
        cross = correlated(weights := scaled @ left)
        loadings = cross @ _inverse(left + weights.T @ cross)
        return Factors(loadings, np.maximum(1 - np.vecdot(loadings, cross), LEAST_UNIQUE))

    unique = np.maximum(1 - np.vecdot(loadings, loadings), 0.1)
    improved: Callable[[Array, Array], Factors] = step
    if sums.pairs.min() < LEAST_OVERLAP * (len(z) - len(z[without])):
        improved = _step_with_gaps(np.clip(np.delete(z, without, 0), -FARTHEST, FARTHEST) / sd.T)
    for _ in range(EM_STEPS):
        loadings, unique = improved(loadings, unique)
    total = np.vecdot(loadings, loadings) + unique
    return Factors(loadings / np.sqrt(total)[:, None], unique / total)


def _orthonormal(vectors: Array) -> Array:
    """LAPACK's own calls are twice as quick as NumPy's on matrices this small."""
    return np.asarray(scipy.linalg.lapack.dorgqr(*scipy.linalg.lapack.dgeqrf(vectors)[:2])[0])


def _inverse(matrix: Array) -> Array:
    return np.asarray(scipy.linalg.lapack.dgetri(*scipy.linalg.lapack.dgetrf(matrix)[:2])[0])


def _step_with_gaps(z: Array) -> Callable[[Array, Array], Factors]:
    """A step of EM in which each person informs on just the measures that they have."""
    (present, pattern), held = patterns(z), zero_filled(z)
    kept, people = present.astype(float), np.maximum(np.count_nonzero(~np.isnan(z), axis=0), 1)

    def step(loadings: Array, unique: Array) -> Factors:
        scaled, identity = loadings / unique[:, None], np.eye(loadings.shape[1])
        left = np.linalg.inv(
            identity + np.tensordot(kept, scaled[..., None] * loadings[:, None], 1)
        )
        scores = left[pattern] @ (held @ scaled)[..., None]
        moments = Groups(pattern, len(kept)).sums(
            (left[pattern] + scores * scores.mT).reshape(len(z), -1)
        )
        moments = (kept.T @ moments).reshape(-1, *identity.shape)
        cross = held.T @ scores[..., 0]
        loadings = np.linalg.solve(moments + 1e-6 * identity, cross[..., None])[..., 0]
        unique = 1 - np.vecdot(loadings, cross) / people
        # Scaling the factors to their own spread saves most of the steps.
        spread = left[pattern].mean(axis=0) + scores[..., 0].T @ scores[..., 0] / len(z)
        return Factors(loadings @ np.linalg.cholesky(spread), np.maximum(unique, LEAST_UNIQUE))

    return step


def patterns(z: Array) -> tuple[Array, Array]:
    """The distinct sets of measures that rows have, and which is each row's."""
    present = ~np.isnan(z)
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return present[first], pattern


def conditional(factors: Factors, z: Array) -> Conditional:
    """Missing measures are dropped exactly, once for each pattern of them."""
    (loadings, unique), (present, pattern) = factors, patterns(z)
    focal, distance = np.empty_like(z), np.empty(len(z))
    held = np.clip(filled := zero_filled(z), -FARTHEST, FARTHEST)
    beyond, scaled = filled - held, loadings / unique[:, None]
    toward, inverse = scaled.astype(z.dtype), (1 / unique).astype(z.dtype)
    for batch in slices(len(present), max(BATCH_CELLS // loadings.size, 1)):
        # Woodbury's identity gives the precision of the measures that are present.
        kept = present[batch, :, None] * scaled
        left = np.linalg.inv(np.eye(loadings.shape[1]) + kept.mT @ loadings)
        diagonal = np.abs(1 / unique - np.vecdot(scaled @ left, scaled)).astype(z.dtype)
        left = left.astype(z.dtype)
        inside = np.flatnonzero((pattern >= batch.start) & (pattern < batch.stop))
        for rows in (inside[part] for part in slices(len(inside), BATCH_CELLS // left[0].size)):
            own, near, far = pattern[rows] - batch.start, held[rows], beyond[rows]
            scores = np.matvec(left[own], near @ toward)
            pull, precision = near * inverse - scores @ toward.T, diagonal[own]
            whole = pull + precision * far
            focal[rows] = whole / np.sqrt(precision)
            distance[rows] = np.vecdot(pull, near) + np.vecdot(far, pull + whole)
    focal[np.isnan(z)] = np.nan
    return Conditional(focal, distance)


def sum_variance(factors: Factors, weights: Array) -> Array:
    """Of each row's weighted sum of z."""
    shared = weights @ factors.loadings
    return np.asarray(np.vecdot(shared, shared) + weights**2 @ factors.unique)


def with_scanner(factors: Factors, share: float, agreement: float) -> Factors:
    """When this share of z's variance is a scanner's unknown shift, which measures agree on."""
    common = np.full((len(factors.unique), 1), np.sqrt(share * agreement))
    loadings = np.hstack([np.sqrt(1 - share) * factors.loadings, common])
    return Factors(loadings, (1 - share) * factors.unique + share * (1 - agreement))
