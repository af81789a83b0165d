"""Multivariable fractional polynomials, picked by the closed test as R's mfp does."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from centile.arrays import Array
from centile.methods.base import Measures
from centile.methods.ols import Ols, least_squares, standardised_sums
from centile.methods.regression import Formulas, Problem, Solved
from centile.terms.shapes import POWERS
from centile.terms.term import Candidates, TermSpec
from centile.terms.variables import AGE, Covariates, Factor, Variables

ALPHA = 0.05
MAX_CYCLES = 20
COUNT = len(POWERS)
LINEAR = POWERS.index(1)
NONE = -1
# Columns 0-7 are the powers, and 8-15 each one times the log, which is a repeated power.
PAIRS = np.array([*combinations(range(COUNT), 2), *((k, k + COUNT) for k in range(COUNT))])


class Mfp(Ols):
    kinds = (*Ols.kinds, "fp")

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        return {"mu": [self.covariate_term(AGE), *self.sex_and_site()]}

    def covariate_term(self, name: str) -> TermSpec:
        return TermSpec("fp", name, self.request.curves_by, df=4)

    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        mu, sigma = super().formulas(covariates, variables)
        curved = {spec.column for spec in mu if spec.kind == "fp"}
        return [[s for s in mu if s.kind != "column" or s.column not in curved], sigma]

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        scale, sums = standardised_sums(problem, measures)
        penalties = problem.smoothing.penalties
        terms = [(p.coefficients.start, p.candidates) for p in penalties if p.candidates]
        starts = np.array([start for start, _ in terms], dtype=np.intp)
        m, p = len(sums.n), problem.structure.dense_size
        candidates = (starts[:, None] + np.arange(2 * COUNT)).ravel()
        fixed = np.setdiff1d(np.arange(p - 1), candidates)

        def active(forms: Array) -> Array:
            columns = np.where(forms == NONE, 0, forms + starts[:, None]).reshape(m, -1)
            chosen = np.zeros((m, p), dtype=bool)
            np.put_along_axis(chosen, columns, True, axis=1)
            chosen[:, fixed] = True
            return chosen

        forms, steady = np.tile([LINEAR, NONE], (m, len(terms), 1)), np.ones(m, dtype=bool)
        if terms:
            ratio = np.ones(m)
            # The powers are chosen with random intercepts held at the variance of the linear fit.
            if problem.structure.group:
                linear = least_squares(problem, sums, active(forms))
                ratio = np.exp(linear.log_variance[:, -1] - 2 * linear.coefficients[:, p - 1])
            products = _beyond(
                sums.beyond_groups(ratio), fixed[None], np.append(candidates, p - 1)[None]
            )
            df = np.array([term.df for _, term in terms])
            steady = _select(products, forms, df, sums.n - len(fixed))
        solution = least_squares(problem, sums, active(forms), self.request.rmse)
        solution.converged[...] &= steady
        names = [_name(term, problem.structure.variables) for _, term in terms]
        return Solved(
            scale, solution, measures.present, [_words(names, form) for form in forms.tolist()]
        )


def _beyond(products: Array, out: Array, kept: Array) -> Array:
    """The products of the `kept` columns, once those in `out` (NONE is padding) are fitted."""
    measure = np.arange(len(products))[:, None, None]
    real = (out != NONE)[:, :, None]
    gram = products[measure, out[:, :, None], out[:, None]] * (real & real.mT)
    np.einsum("mii->mi", gram)[...] += 1e-10
    cross = products[measure, out[:, :, None], kept[:, None]] * real
    return products[measure, kept[:, :, None], kept[:, None]] - cross.mT @ np.linalg.solve(
        gram, cross
    )


def _select(products: Array, forms: Array, df: Array, freedom: Array) -> Array:
    """Cycle through the terms, changing `forms` in place. Returns where they stopped changing."""
    m, terms, _ = forms.shape
    every, y = np.arange(m), np.full((m, 1), products.shape[-1] - 1)

    def given_others(term: Array, measures: Array) -> tuple[Array, Array]:
        chosen = forms[measures]
        others = np.where(chosen == NONE, NONE, chosen + 2 * COUNT * np.arange(terms)[:, None])
        others[range(len(chosen)), term] = NONE
        others = others.reshape(len(chosen), -1)
        kept = np.hstack([2 * COUNT * term[:, None] + np.arange(2 * COUNT), y[measures]])
        return _beyond(products[measures], others, kept), np.count_nonzero(others != NONE, axis=1)

    order = np.zeros((m, 1), dtype=np.intp)
    if terms > 1:
        alone = [given_others(np.full(m, term), every)[0] for term in range(terms)]
        order = np.argsort([-_gains(left)[0][:, LINEAR] for left in alone], axis=0).T
    moving = every
    for _ in range(MAX_CYCLES):
        before = forms[moving]
        for term in order[moving].T:
            left, spent = given_others(term, moving)
            forms[moving, term] = _closed_test(left, df[term], freedom[moving] - spent - 1)
        moving = moving[(forms[moving] != before).any(axis=(1, 2)) & (terms > 1)]
        if not len(moving):
            break
    return ~np.isin(every, moving)


def _gains(products: Array) -> tuple[Array, Array]:
    """The drop in the residual sum of squares for each single power, and for each pair."""
    squares, right = np.einsum("mii->mi", products)[:, :-1] + 1e-10, products[:, :-1, -1]
    single = right**2 / squares
    a, b = PAIRS.T
    slope = products[:, a, b] / squares[:, a]
    rest = squares[:, b] - slope * products[:, a, b]
    added = np.where(
        rest > 1e-9 * squares[:, b], (right[:, b] - slope * right[:, a]) ** 2 / rest, 0
    )
    return single[:, :COUNT], single[:, a] + added


def _closed_test(products: Array, df: Array, freedom: Array) -> Array:
    """Nothing is dropped, as under R's default of select = 1."""
    single, pair = _gains(products)
    line, best_single = single[:, LINEAR], single.max(axis=1)
    variance = (products[:, -1, -1] - line) / freedom
    best = np.where(df == 4, pair.max(axis=1), best_single)
    curved = (best - line) / variance >= np.where(df == 4, chdtri(3, ALPHA), chdtri(1, ALPHA))
    two = curved & ((best - best_single) / variance >= chdtri(2, ALPHA))
    one = np.column_stack([np.where(curved, single.argmax(axis=1), LINEAR), np.full(len(df), NONE)])
    return np.where(two[:, None], PAIRS[pair.argmax(axis=1)], one)


def _name(term: Candidates, variables: Variables) -> str:
    by = variables.get(term.by or "")
    return term.column + (
        f" for {term.by} {by.levels[term.level]}" if isinstance(by, Factor) else ""
    )


def _words(names: list[str], forms: list[list[int]]) -> str:
    powers = [", ".join(f"{POWERS[k % COUNT]:g}" for k in form if k != NONE) for form in forms]
    return "; ".join(f"{name}: {text}" for name, text in zip(names, powers, strict=True))
