"""The covariance of a fit whose rows are weighted, or alike within families.

It is V (B + S) V, where V is the inverse of the penalised information, S is the penalty, and B is
the variance of the score. The families' own summed scores give B. Those are too small and too noisy
where a few people decide the fit, so there they give way to a model with one correlation.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from centile.arrays import Array
from centile.families import Pairs
from centile.solver.arrow import Arrow, Covariance
from centile.solver.design import Design
from centile.solver.likelihood import Likelihood
from centile.solver.newton import Solution
from centile.terms.weights import Clustered

MODEL_WEIGHT = 10
"""The model counts for about this many families, beside those that decide the fit at a place."""


class Sandwich:
    def __init__(self, design: Design, weights: Clustered) -> None:
        self.design, self.weights = design, weights
        # One product then gives every non-zero of the families' scores, for a block of measures.
        x = sparse.vstack(list(map(design.matrix, range(len(design.structure.predictors))))).tocoo()
        width, family = x.shape[1], weights.families.codes.astype(np.int64)
        cells, entry = np.unique(family[x.row % design.rows] * width + x.col, return_inverse=True)
        self._summing = sparse.csr_array((x.data, (entry, x.row)), shape=(len(cells), x.shape[0]))
        self._scores = sparse.csr_array(
            (np.ones(len(cells)), np.divmod(cells, width)), shape=(family.max() + 1, width)
        )

    @np.errstate(all="ignore")
    def covariance(
        self, likelihood: Likelihood, solution: Solution, shown: Covariance, small: Array
    ) -> Covariance:
        """`shown` is the solution's covariance with its `small` groups disguised, as they stay."""
        design, weights = self.design, likelihood.weights
        plain = replace(solution.covariance, dense=solution.plain_dense)
        scores, information, variances = self._at_rows(likelihood, solution.coefficients, plain)
        effects, modelled = [], []
        for k, score in enumerate(scores):
            standard = np.nan_to_num(score / np.sqrt(information[k, k]), posinf=0, neginf=0)
            correlation, _ = self.weights.correlation(standard, weights)
            effects.append(self.weights.design_effects(weights, correlation))
            # Fitting takes this share out of the variance of a family's score.
            left = 1 - np.clip(effects[k] * information[k, k] * variances[k], 0, 1)
            score *= weights * left ** ((MODEL_WEIGHT - 1) / 2)
            modelled.append(np.sqrt(weights * effects[k] * (1 - left**MODEL_WEIGHT)))
        grid = design.empty_grid(weights.shape[1])
        for (j, k), part in information.items():
            part = part * modelled[j] * modelled[k]
            for panel in design.panels:
                panel.add_information(grid, (j, k), part[panel.rows])

        # Each coefficient's df is what its penalty leaves of 1.
        precision = np.maximum(1 - solution.edf, 0) / plain.diagonal()
        middle = _eliminated(design.arrow(grid), precision, plain.coupling)
        for matrix, summed in zip(middle, self._summed(scores, plain.coupling), strict=True):
            matrix += summed.T @ summed
        dense = plain.dense @ middle @ plain.dense + (solution.covariance.dense - plain.dense)
        conditional = self._conditional(shown, small, precision, weights, effects)
        return Covariance((dense + dense.mT) / 2, shown.coupling, conditional)

    def _at_rows(
        self, likelihood: Likelihood, coefficients: Array, covariance: Covariance
    ) -> tuple[list[Array], Pairs, list[Array]]:
        """Unweighted scores and expected information, and the variance of each parameter."""
        design, family, used = self.design, likelihood.family, likelihood.weights > 0
        parameters = range(len(family.links))
        eta = [design.predict(coefficients, k) for k in parameters]
        _, score, observed = family.derivatives(y := likelihood.y, eta)
        scores, expected = (
            [np.where(used, part, 0) for part in score],
            family.expected_information(eta),
        )
        if y.ndim == 3:  # An interval says less than an exact value, and perhaps almost nothing.
            exact = y[..., 0] == y[..., 1]
            expected = {
                pair: np.where(exact, expected.get(pair, 0), part)
                for pair, part in observed.items()
            }
        information = {pair: np.where(used, part, 0) for pair, part in expected.items()}
        grid = design.covariance_grid(covariance)
        halves = (
            [panel.quadratic_part((k, k), grid) for panel in design.panels] for k in parameters
        )
        return scores, information, [2 * np.vstack(parts) for parts in halves]

    def _summed(self, scores: list[Array], coupling: Array) -> Iterator[Array]:
        """For each measure, (families, dense coefficients), with the group effects eliminated."""
        pattern, transform = self._scores, self.design.structure.transform
        for entries, own in zip((self._summing @ np.vstack(scores)).T, coupling, strict=True):
            summed = sparse.csr_array(
                (entries, pattern.indices, pattern.indptr), shape=pattern.shape
            )
            yield summed @ np.vstack([transform, -own])

    def _conditional(
        self,
        plain: Covariance,
        small: Array,
        precision: Array,
        weights: Array,
        effects: list[Array],
    ) -> Array:
        """A group has too few families to show its own design effect, and they must stay hidden."""
        groups, structure = self.design.groups, self.design.structure
        if groups is None:
            return plain.conditional
        m, r, _, g = plain.conditional.shape
        totals = np.array([groups.sums(weights * effects[k]) for k, _ in structure.grouped])
        own = totals / np.maximum(groups.sums(weights), 1e-300)
        pooled = totals.sum(axis=1, keepdims=True) / weights.sum(axis=0)
        root = np.sqrt(np.where(small.T, pooled, own)).T
        conditional = plain.conditional.transpose(0, 3, 1, 2)
        prior = precision[:, structure.dense_size :].reshape(m, r, g).mT[..., None] * np.eye(r)
        # Observed information can be indefinite, which a variance must not be.
        values, vectors = np.linalg.eigh(np.linalg.inv(conditional) - prior)
        information = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
        middle = information * root[..., None] * root[..., None, :] + prior
        return np.asarray((conditional @ middle @ conditional).transpose(0, 2, 3, 1))


def _eliminated(matrix: Arrow, ridge: Array, coupling: Array) -> Array:
    """The variance of g_dense - coupling' g_groups, where g has the variance `matrix` + `ridge`."""
    (m, r, _, g), p = matrix.blocks.shape, coupling.shape[-1]
    within = np.einsum("mabg,mbgp->magp", matrix.blocks, coupling.reshape(m, r, g, p))
    within = within.reshape(coupling.shape) + ridge[:, p:, None] * coupling
    cross = matrix.cross.mT @ coupling
    return matrix.dense + ridge[:, :p, None] * np.eye(p) - cross - cross.mT + coupling.mT @ within
