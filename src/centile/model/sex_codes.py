"""A bare number for sex is never taken on trust where it matters: it is checked, or asked about."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

import numpy as np
from scipy.special import ndtr, stdtrit

from centile.arrays import Array, spaced
from centile.data.cells import Labels
from centile.data.sexes import in_words, parse_codes
from centile.errors import InputError, listing
from centile.messages import how
from centile.model.cells import Cells
from centile.model.statuses import cell_status
from centile.model.submodel import Submodel
from centile.options import SexCodes
from centile.terms.variables import SEX, Factor, levels_of, take

MIN_OF_EACH_SEX = 3
SWAP_T, CONFIRM_T = 4.0, 2.5
LEAST_EFFECT = 0.3
"""Sex matters if the wrong one would move any measure's z by this much."""


@np.errstate(all="ignore")
def sex_effect(submodel: Submodel, measures: Array) -> float:
    """The most by which the wrong sex moves a typical person's z."""
    if len(levels_of(submodel.variables, SEX)) != 2 or not submodel.usable[measures].any():
        return 0.0
    measures = spaced(measures[submodel.usable[measures]], 300)
    people = take(submodel.typical_row(0), np.zeros(2, dtype=np.intp))
    medians = submodel.fitted_quantile(people | {SEX: np.array([0, 1])}, measures, np.zeros(()))
    z = submodel.fitted_z(people | {SEX: np.array([1, 0])}, measures, medians)
    fitted = cell_status(submodel, measures, people | {SEX: np.array([0, 1])}, np.zeros(2)) == 0
    return float(np.nan_to_num(np.abs(z[:, fitted.all(axis=0)]).mean(axis=0)).max(initial=0))


def check_sex_codes(cells: Cells, header: str) -> None:
    submodel, levels = cells.submodel, levels_of(cells.submodel.variables, SEX)
    if len(levels) != 2 or not (cells.status == 0).any():
        return
    (a, b), (slope, error, people) = levels, _swap_slope(cells)
    code = {level: code for code, level in submodel.coding.sex_codes.items()}
    first, second = code.get(a, a), code.get(b, b)
    same, swapped = f"--sex-codes {first}={a},{second}={b}", f"--sex-codes {first}={b},{second}={a}"
    # The error is itself a guess in a small table, so the bars are Student's t.
    swap_bar, confirm_bar = stdtrit(people - 2, ndtr([SWAP_T, CONFIRM_T])) * error
    if max(0.5, swap_bar) < slope < 1.5 + 3 * error:
        raise InputError(
            f"The codes in the sex column '{header}' seem swapped: these people fit the model far "
            f"better as the other sex. "
            + how(f"If so, use {swapped}; if not, {same} (sex_codes= in Python).", "sex_codes")
        )
    confirmed = slope < 0.5 and 1 - slope > confirm_bar
    if not confirmed and (effect := sex_effect(submodel, cells.measures)) >= LEAST_EFFECT:
        raise InputError(
            f"The sex column '{header}' holds bare codes, and the table is too small, or too "
            f"unusual, to check them. The wrong sex would move a z by up to {effect:.1f}. "
            + how(
                "If they "
                f"mean what they did in the model's table, use {same}; if the reverse, {swapped} "
                "(sex_codes= in Python).",
                "sex_codes",
            )
        )


@np.errstate(all="ignore")
def _swap_slope(cells: Cells) -> tuple[float, float, int]:
    """Regress each person's z on what being the other sex would do to it.

    The slope is 0 under the right coding and 1 under the swapped one. Whatever the two sexes
    share, such as atrophy, is taken out first. The slope's error and the people come with it.
    """
    submodel, covariates, usable = cells.submodel, cells.covariates, cells.status == 0
    scored, sex = usable.any(axis=1), covariates[SEX]
    by_sex = [spaced(np.flatnonzero(scored & (sex == code)), 400) for code in (0, 1)]
    if min(map(len, by_sex)) < MIN_OF_EACH_SEX:
        return np.nan, np.nan, 0
    rows, columns = np.concatenate(by_sex), spaced(np.flatnonzero(usable.any(axis=0)), 300)
    both = take(covariates, np.tile(rows, 2))
    both[SEX][len(rows) :] ^= 1
    y = np.tile(cells.values[np.ix_(rows, columns)], (2, 1))
    given, swapped = np.split(submodel.fitted_z(both, cells.measures[columns], y), 2)
    good = usable[np.ix_(rows, columns)] & (np.abs(given) + np.abs(swapped) < 16)
    given, shift = np.where(good, given, 0), np.where(good, given - swapped, 0)

    slopes, variances, parts = [], [], np.split(np.arange(len(rows)), [len(by_sex[0])])
    shared = sum(given[part].sum(axis=0) / np.maximum(good[part].sum(axis=0), 1) for part in parts)
    given = np.where(good, given - shared / 2, 0)
    for part in parts:
        products, squares = np.vecdot(given[part], shift[part]), np.vecdot(shift[part], shift[part])
        slopes.append(products.sum() / squares.sum())
        scatter = np.sum((products - slopes[-1] * squares) ** 2) * len(part) / (len(part) - 1)
        # Measures are not negatively correlated overall, so chance scatter has this floor.
        variances.append(max(scatter, squares.sum()) / squares.sum() ** 2)
    return float(np.mean(slopes)), np.sqrt(np.sum(variances)) / 2, len(rows)


def with_sex_codes(models: Sequence[Sequence[Submodel]], given: SexCodes | None) -> list[Submodel]:
    """The submodels of models that are to be combined, whose bare codes may not agree."""

    def bare(submodel: Submodel) -> bool:
        levels = levels_of(submodel.variables, SEX)
        return bool(levels) and not in_words(Labels(np.zeros(0), list(levels)))

    def matters(submodel: Submodel) -> bool:
        everything = np.arange(len(submodel.measures))
        return bare(submodel) and sex_effect(submodel, everything) >= LEAST_EFFECT

    codes = parse_codes(given)
    if not codes and len(unsure := [model[0] for model in models if any(map(matters, model))]) > 1:
        a, b = levels_of(unsure[0].variables, SEX)[:2] or "01"
        raise InputError(
            f"The models of {listing(each.measures[0] for each in unsure)} have bare codes for "
            "sex, which may not mean the same. If they do, say what, as in --sex-codes "
            f"{a}=F,{b}=M (sex_codes= in Python). If not, first pass each through `combine` with "
            "its own codes."
        )
    return [_declared(each, codes) if codes and bare(each) else each for each in chain(*models)]


def _declared(submodel: Submodel, codes: Mapping[str, str]) -> Submodel:
    sex = cast(Factor, submodel.reference_variables[SEX])
    levels = tuple(codes.get(level.casefold(), "") for level in sex.levels)
    if not all(levels) or len(set(levels)) < len(levels):
        raise InputError(f"--sex-codes must give each of {listing(sex.levels)} a sex of its own.")
    variables = {**submodel.reference_variables, SEX: replace(sex, levels=levels)}
    coding = replace(submodel.coding, sex_codes=codes)
    return replace(submodel, reference_variables=variables, coding=coding)
