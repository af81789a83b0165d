"""The terms of all of a family's parameters, as one vector of coefficients.

The vector holds the dense coefficients, parameter by parameter with each intercept first, and then
the effects of one grouping factor (usually site), which the solver eliminates group by group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from centile.arrays import Array, column_sums
from centile.errors import InputError
from centile.terms.shapes import Basis, Powers
from centile.terms.term import Block, Candidates, LearntTerm, Prior, Term, TermSpec, learn_term
from centile.terms.variables import Covariates, Factor, Variables, row_count

MAX_COEFFICIENTS = 1_000


@dataclass(frozen=True)
class Predictor:
    """One parameter's terms. With none, it is a constant."""

    terms: tuple[Term, ...]
    transform: Array
    """From its coefficients to the columns of its terms' bases."""

    def basis(self, covariates: Covariates, variables: Variables) -> Basis:
        if not self.terms:
            return Basis.dense(np.ones((1, row_count(covariates))))
        return Basis.side_by_side([term.basis(covariates, variables) for term in self.terms])


@dataclass(frozen=True)
class Structure:
    variables: Variables
    predictors: tuple[Predictor, ...]
    group: str | None = None
    grouped: tuple[tuple[int, str | None], ...] = ()
    """The effects that each level of `group` has: a parameter, and the column if it is a slope."""

    @cached_property
    def transform(self) -> Array:
        # Scoring comes through here, and need not wait for scipy.linalg to load.
        blocks = [scipy.sparse.coo_array(predictor.transform) for predictor in self.predictors]
        return scipy.sparse.block_diag(blocks).toarray()

    @cached_property
    def starts(self) -> list[int]:
        """Where each parameter's dense coefficients start, and where the last ones end."""
        return np.cumsum([0, *(p.transform.shape[1] for p in self.predictors)]).tolist()

    @cached_property
    def groups(self) -> int:
        return 0 if self.group is None else _level_count(self.variables, self.group)

    @property
    def dense_size(self) -> int:
        return self.starts[-1]

    @property
    def size(self) -> int:
        return self.dense_size + len(self.grouped) * self.groups

    def effects(self, index: int) -> slice:
        """The coefficients of one entry of `grouped`."""
        start = self.dense_size + index * self.groups
        return slice(start, start + self.groups)

    @cached_property
    def parameter_of(self) -> Array:
        """For each coefficient, the parameter that it belongs to."""
        dense = np.repeat(np.arange(len(self.predictors)), np.diff(self.starts))
        return np.concatenate([dense, np.repeat([k for k, _ in self.grouped], self.groups)]).astype(
            np.intp
        )


@dataclass(frozen=True)
class Penalty:
    """Coefficients with a common normal prior, and the rule that sets its variance."""

    parameter: int
    coefficients: slice
    prior: Prior
    df: float | None = None
    curve: Array | None = None
    """With `df`: the term's line and then its bends, in the columns of all the bases."""
    candidates: Candidates | None = None


def learn_structure(
    formulas: Sequence[Sequence[TermSpec]],
    covariates: Covariates,
    variables: Variables,
    intercept_priors: Sequence[Prior | None] = (None,) * 4,
) -> tuple[Structure, list[Penalty]]:
    """Place knots, drop what is redundant, and lay out the coefficients."""
    random = [spec.column for specs in formulas for spec in specs if spec.kind == "random"]
    sizes = {name: count for name in random if (count := _level_count(variables, name)) > 1}
    group = max(sizes, key=sizes.__getitem__, default=None)
    predictors, blocks, group_priors = [], [], {}
    for parameter, specs in enumerate(formulas):
        dense = []
        for spec in specs:
            if spec.kind == "random" and spec.column == group:
                group_priors[parameter, spec.slope] = spec.prior
            elif spec.kind == "random" and spec.slope and spec.column in sizes:
                raise InputError(f"Only the factor with most levels, '{group}', can have slopes.")
            elif spec.kind != "random" or spec.column in sizes:
                dense.append(spec)
        predictor, learnt = _learn_predictor(
            dense, covariates, variables, intercept_priors[parameter]
        )
        predictors.append(predictor)
        blocks.append(learnt)
    structure = Structure(variables, tuple(predictors), group, tuple(group_priors))

    penalties, start, first_column = [], 0, 0
    for parameter, learnt in enumerate(blocks):
        for block in learnt:
            end, curve = start + block.transform.shape[1], None
            if block.df is not None and block.line is not None:
                curve = np.hstack([block.line, block.transform])
                curve = _placed(curve, first_column, len(structure.transform))
            if block.prior is not None:
                place = parameter, slice(start, end)
                penalties.append(Penalty(*place, block.prior, block.df, curve, block.candidates))
            start = end
        first_column += len(predictors[parameter].transform)
    for index, ((parameter, _), prior) in enumerate(group_priors.items()):
        penalties.append(Penalty(parameter, structure.effects(index), prior))
    return structure, penalties


def _level_count(variables: Variables, name: str) -> int:
    variable = variables[name]
    assert isinstance(variable, Factor)
    return len(variable.levels)


def _placed(transform: Array, start: int, rows: int) -> Array:
    placed = np.zeros((rows, transform.shape[1]))
    placed[start : start + len(transform)] = transform
    return placed


def _learn_predictor(
    specs: Sequence[TermSpec], covariates: Covariates, variables: Variables, prior: Prior | None
) -> tuple[Predictor, list[Block]]:
    for spec in specs:
        _refuse_huge(spec, variables)
    # Smooths come first, so that in `age + s(age)` the plain column is the redundant one.
    specs = sorted(
        specs, key=lambda spec: (spec.kind not in ("s", "cs", "bs", "fp"), spec.by is not None)
    )
    learnt = [learn_term(spec, covariates, variables) for spec in specs]
    learnt = _without_redundancy(learnt, covariates, variables) if learnt else []
    if not learnt:
        return Predictor((), np.ones((1, 1))), [Block(np.ones((1, 1)), prior)]
    # B-splines and indicators sum to 1, so they carry the intercept with no column of its own.
    if all(one.constant is None for one in learnt):
        learnt.append(LearntTerm(Term(Powers(0, 0), learnt[0].term.column), [], np.ones(1)))
    widths = [len(one.blocks[0].transform) if one.blocks else 1 for one in learnt]
    total, intercept, blocks = sum(widths), None, []
    for one, start in zip(learnt, np.cumsum([0, *widths]).tolist(), strict=False):
        if intercept is None and one.constant is not None:
            intercept = Block(_placed(one.constant[:, None], start, total), prior)
        for block in one.blocks:
            line = None if block.line is None else _placed(block.line, start, total)
            blocks.append(
                replace(block, transform=_placed(block.transform, start, total), line=line)
            )
    assert intercept is not None
    blocks.insert(0, intercept)
    transform = np.hstack([block.transform for block in blocks])
    return Predictor(tuple(one.term for one in learnt), transform), blocks


def _refuse_huge(spec: TermSpec, variables: Variables) -> None:
    variable, by = (variables.get(name or "") for name in (spec.column, spec.by))
    size = len(variable.levels) if isinstance(variable, Factor) else spec.size
    size *= len(by.levels) if isinstance(by, Factor) else 1
    if size > MAX_COEFFICIENTS:
        raise InputError(
            f"The term in '{spec.column}' needs {size:,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. For a factor with many levels, use random()."
        )


def _without_redundancy(
    learnt: list[LearntTerm], covariates: Covariates, variables: Variables
) -> list[LearntTerm]:
    """Drop free columns that earlier ones already span, and terms left with nothing new."""
    free = [
        np.hstack([block.transform[:, : 0 if block.prior else None] for block in one.blocks])
        for one in learnt
    ]
    basis = Basis.side_by_side([one.term.basis(covariates, variables) for one in learnt])
    novel = iter(_novel_columns(basis, scipy.linalg.block_diag(*free)))
    kept = []
    for one, columns in zip(learnt, free, strict=True):
        blocks = []
        for block in one.blocks:
            if block.prior is None:
                block = Block(block.transform[:, [next(novel) for _ in block.transform.T]])
            if block.transform.size:
                blocks.append(block)
        novel_line = not columns.size or any(block.prior is None for block in blocks)
        if blocks and (novel_line or any(block.candidates for block in blocks)):
            kept.append(LearntTerm(one.term, blocks, one.constant))
    return kept


def _novel_columns(basis: Basis, transform: Array) -> list[bool]:
    """Whether each column adds to the span of a constant and the columns before it."""
    matrix, size = basis.matrix(), transform.shape[1]
    rows = matrix.shape[0]
    gram, total = np.zeros((size, size)), np.zeros(size)
    for start in range(0, rows, 50_000):
        columns = (matrix if rows <= 50_000 else matrix[start : start + 50_000]) @ transform
        gram += columns.T @ columns
        total += column_sums(columns)
    gram -= np.outer(total, total) / rows
    novel = []
    for k in range(size):
        novel.append(bool(gram[k, k] > 1e-11 * rows))
        if novel[-1]:
            gram[k:, k:] -= np.outer(gram[k:, k], gram[k:, k] / gram[k, k])
    return novel
