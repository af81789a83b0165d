"""Solve and invert an arrow, compiled: Newton's method needs two for each measure in each step.

LAPACK is slow on matrices this small. Here each vector holds the same entry of eight of them.
"""

import numpy as np

from centile.arrays import Array
from centile.solver.arrow import Arrow, Covariance
from centile.solver.lanes import (
    LANES,
    Count,
    Floats,
    Lanes,
    Vectors,
    every_lane,
    gather,
    if_less,
    inlined,
    kernel,
    load,
    scatter,
    store,
    vectors,
)

MAX_ENTRIES = 25_000
"""In the dense rows of a factor. Eight larger ones overflow the cache, and LAPACK then wins."""


def solve(matrix: Arrow, ridge: Array, slope: Array, invert: bool) -> tuple[Covariance, Array]:
    """The inverse with `ridge` on the diagonal, and its product with `slope`.

    That product is NaN where the matrix is not positive definite. It takes half the time alone,
    so the inverse is left unset unless `invert`.
    """
    (m, r, _, g), p = matrix.blocks.shape, matrix.dense.shape[-1]
    if p * (r * g + p) > MAX_ENTRIES:
        found, definite = matrix.inverse(ridge)
        return found, np.where(definite[:, None], found.times(slope), np.nan)
    given = matrix.dense, matrix.cross, matrix.blocks
    found, step = Covariance(*(np.empty(part.shape) for part in given)), slope.copy()
    parts = (*given, ridge, step, found.dense, found.coupling, found.conditional)
    flat = [np.ascontiguousarray(part).reshape(m, -1) for part in parts]
    room = [vectors(r * r * g), *(vectors((p + 3) * (r * g + p)) for _ in range(2))]
    _solve(p, r, g, invert, *flat, *room)
    return found, step


@inlined
def _positive(pivot: Lanes) -> Lanes:
    return if_less(0.0, pivot, pivot, np.nan)


@inlined
def _four_dots(
    rows: Array, first: int, step: int, other: Array, start: int, count: int
) -> tuple[Lanes, ...]:
    """Of four rows that are `step` apart with one other. Four sums keep the processor busy."""
    a = b = c = d = every_lane(0.0)
    for k in range(count):
        x = load(other, start + k)
        a += x * load(rows, first + k)
        b += x * load(rows, first + step + k)
        c += x * load(rows, first + 2 * step + k)
        d += x * load(rows, first + 3 * step + k)
    return a, b, c, d


@inlined
def _invert_block(blocks: Array, ridge: Array, m: int, p: int, r: int, g: int, group: int) -> None:
    """By Gauss-Jordan elimination, in place. Its entries are g apart, and its rows r * g."""
    q = r * g
    for k in range(r):
        at = k * q + k * g + group
        scale = 1.0 / _positive(load(blocks, at) + gather(ridge, m, p + k * g + group))
        store(blocks, at, every_lane(1.0))
        for b in range(k * q + group, (k + 1) * q, g):
            store(blocks, b, load(blocks, b) * scale)
        for a in range(r):
            if a != k:
                factor = load(blocks, a * q + k * g + group)
                store(blocks, a * q + k * g + group, every_lane(0.0))
                for b in range(group, q, g):
                    change = factor * load(blocks, k * q + b)
                    store(blocks, a * q + b, load(blocks, a * q + b) - change)


@inlined
def _substitute(step: Array, m: int, p: int, r: int, g: int, small: Array, factor: Array) -> None:
    """Forwards through L, through D, and back through L'. It works in the factor's spare rows."""
    q, n = r * g, r * g + p
    y, x = p * n, (p + 1) * n
    for k in range(n):
        total = gather(step, m, p + k if k < q else k - q)
        for j in range(k if k >= q else 0):
            total -= load(factor, (k - q) * n + j) * load(factor, y + j)
        store(factor, y + k, total)
    for k in range(q):
        total = every_lane(0.0)
        for b in range(k % g, q, g):
            total += load(small, k // g * q + b) * load(factor, y + b)
        store(factor, x + k, total)
    for i in range(p):
        store(factor, x + q + i, load(factor, y + q + i) * load(factor, i * n + q + i))
    for i in range(p - 1, -1, -1):
        known = load(factor, x + q + i)
        for k in range(q + i):
            store(factor, x + k, load(factor, x + k) - load(factor, i * n + k) * known)
    for k in range(n):
        scatter(step, m, p + k if k < q else k - q, load(factor, x + k))


@kernel
def _solve(
    p: Count,
    r: Count,
    g: Count,
    invert: Count,
    dense: Floats,
    cross: Floats,
    blocks: Floats,
    ridge: Floats,
    step: Floats,
    covariance: Floats,
    coupling: Floats,
    conditional: Floats,
    small: Vectors,
    left: Vectors,
    right: Vectors,
) -> None:
    """By L D L', with the group effects first. A dense coefficient has a row of L D in `left`, and
    of L in `right`. Three spare rows let them be taken four at a time.
    """
    q, zero = r * g, every_lane(0.0)
    n = q + p
    for k in range(p * n, (p + 3) * n):
        store(left, k, zero)
    for m in range(0, len(dense), LANES):
        for k in range(r * q):
            store(small, k, gather(blocks, m, k))
        for group in range(g):
            _invert_block(small, ridge, m, p, r, g, group)
        for i in range(p):
            for k in range(q):
                store(left, i * n + k, gather(cross, m, k * p + i))
            for a in range(r):
                for group in range(g):
                    total = zero
                    for b in range(group, q, g):
                        total += load(small, a * q + b) * load(left, i * n + b)
                    store(right, i * n + a * g + group, total)

        # Each diagonal entry of `right` is 1 / D.
        for first in range(0, p, 4):
            last = min(first + 4, p)
            for j in range(last):
                dots = _four_dots(left, first * n, n, right, j * n, q + j)
                for i in range(first, last):
                    at = i * n + q + j
                    entry = gather(dense, m, i * p + j) - dots[i - first]
                    store(left, at, entry)
                    if i == j:
                        store(right, at, 1.0 / _positive(entry + gather(ridge, m, i)))
                    elif i > j:
                        store(right, at, entry * load(right, j * n + q + j))

        _substitute(step, m, p, r, g, small, right)
        if not invert:
            continue
        for k in range(r * q):
            scatter(conditional, m, k, load(small, k))
        for k in range(q):
            for i in range(p):
                scatter(coupling, m, k * p + i, load(right, i * n + k))
        # The inverse V grows from its last corner: V = 1 / D - V (L - I), a column at a time.
        for j in range(p - 1, -1, -1):
            own, after = j * n + j, p - j - 1
            for i in range(j + 1, p):
                store(right, j * n + q + i, load(right, i * n + q + j))
            total = load(right, own + q)
            for first in range(j + 1, p, 4):
                dots = _four_dots(left, first * n + j + 1, n, right, own + q + 1, after)
                for i in range(first, min(first + 4, p)):
                    entry = zero - dots[i - first]
                    store(left, i * n + j, entry)
                    store(left, j * n + i, entry)
                    total -= entry * load(right, j * n + q + i)
            store(left, own, total)
        for i in range(p):
            for j in range(p):
                scatter(covariance, m, i * p + j, load(left, i * n + j))
