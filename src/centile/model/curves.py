"""Centile curves with their bands, as a table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from centile.arrays import Array
from centile.data.cells import label
from centile.data.headers import Headers
from centile.data.selection import Where, pairs
from centile.data.sex import decoded
from centile.errors import InputError, listing
from centile.methods.distributions import Distributions
from centile.model.contents import Contents
from centile.model.people import MOST_CELLS
from centile.model.scoring import INTERVAL_Z
from centile.model.status import CODES, cell_status, status_names
from centile.notes import log
from centile.parallel import Workers
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Factor, Numeric

USUAL_CENTILES = (1, 2.5, 5, 25, 50, 75, 95, 97.5, 99)


def settings(contents: Contents, at: Where | None) -> dict[str, float]:
    """The value, or level code, at which every covariate but age is held. Sex only if given."""
    by_sites = any(t.by == SITE for p in contents.fitted.structure.predictors for t in p.terms)
    held: dict[str, float] = {
        name: AVERAGE if name == SITE and not by_sites else variable.typical
        for name, variable in contents.variables.items()
        if name not in (AGE, SEX)
    }
    if contents.fitted.structure.group is not None and not by_sites:
        held[contents.fitted.structure.group] = AVERAGE
    names = {contents.headers[name]: name for name in contents.variables if name != AGE}
    names |= {name: name for name in names.values()}
    for key, value in pairs(at, "--at").items():
        header = key if key in names else Headers(contents.headers.values()).find(key)
        header = header or key.lower()
        if header not in names:
            known = listing(dict.fromkeys(names.values())) or "none"
            raise InputError(f"at= cannot fix '{key}'. The model's covariates beside age: {known}.")
        held[names[header]] = _setting(contents, names[header], value)
    return held


def _setting(contents: Contents, name: str, value: object) -> float:
    variable = contents.variables[name]
    if isinstance(variable, Factor):
        text = label(value)
        if name == SEX and text:
            text = decoded(pd.Series([text]), contents.coding.sex_codes).names[0]
        known = [level.casefold() for level in variable.levels]
        if text.casefold() not in known:
            raise InputError(f"The model has no {name} '{value}', only {listing(variable.levels)}.")
        return known.index(text.casefold())
    number = float(pd.to_numeric(str(value), errors="coerce"))
    if not variable.low <= number <= variable.high:
        raise InputError(
            f"{name} must be a number from {variable.low:.4g} to {variable.high:.4g}, not {value}."
        )
    return number


def usual_ages(age: Numeric) -> Array:
    """Round ages, at most about a hundred, across the reference's range."""
    span = age.maximum - age.minimum
    if not span:
        return np.array([age.minimum])
    decade = 10 ** np.floor(np.log10(span / 100))
    step = next(decade * k for k in (1, 2, 5, 10) if span / (decade * k) <= 100)
    steps = np.arange(np.ceil(age.minimum / step), np.floor(age.maximum / step) + 1)
    return np.round(steps * step, 10)


def level_values(variable: Factor) -> pd.Index:
    """Levels as numbers where the table had numbers."""
    whole = all(level.lstrip("-").isdecimal() and len(level) < 18 for level in variable.levels)
    return pd.Index([int(level) for level in variable.levels] if whole else variable.levels)


def curves(
    contents: Contents,
    centiles: ArrayLike,
    ages: ArrayLike | None,
    held: Mapping[str, float],
    measures: Sequence[str] | str | None,
    workers: Workers,
) -> pd.DataFrame:
    levels, age, sex = _numbers(centiles, "centiles"), contents.age, contents.variables.get(SEX)
    if not np.all((levels > 0) & (levels < 100)):
        raise InputError(f"Centiles are in percent, between 0 and 100, not {listing(levels)}.")
    grid = usual_ages(age) if ages is None else _numbers(ages, "ages")
    chosen = contents.select(measures)
    usable = contents.fitted.fits.status[chosen] == "ok"
    unfitted = listing(contents.measures[k] for k in chosen[~usable])
    if not usable.any():
        raise InputError(f"There are no curves for {unfitted}: not fitted. See `centile info`.")
    if unfitted:
        log.warning(f"No curves for the measures that were not fitted: {unfitted}.")
    chosen = chosen[usable]

    sexes = [held[SEX]] if SEX in held else range(len(sex.levels) if isinstance(sex, Factor) else 1)
    points = len(sexes) * len(grid)
    if len(chosen) * points * len(levels) > MOST_CELLS:
        raise InputError(f"That is over {MOST_CELLS:,} rows. Ask for fewer ages or measures.")
    shown = {name: np.full(points, value) for name, value in held.items()}
    shown |= {SEX: np.repeat(sexes, len(grid))} if sex else {}
    shown[AGE] = np.tile(grid, len(sexes))
    inside = (shown[AGE] >= age.low) & (shown[AGE] <= age.high)
    if not inside.all():
        log.warning(f"No curves at ages outside {age.low:.4g} to {age.high:.4g}.")
    covariates = shown | {AGE: np.where(inside, shown[AGE], age.typical)}
    numbers = np.empty((3, len(chosen), points, len(levels)))

    def visitor(part: slice, block: slice, tile: Distributions) -> None:
        for k, z in enumerate(ndtri(levels / 100)):
            value, reach = tile.quantile(z), INTERVAL_Z * tile.standard_error(z)
            low = np.minimum(tile.fitted_quantile(z - reach), value)
            high = np.maximum(tile.fitted_quantile(z + reach), value)
            numbers[:, block, part, k] = np.stack(np.broadcast_arrays(value, low, high)).mT

    contents.fitted.visit(covariates, chosen, visitor, workers, "Drawing curves")
    status = cell_status(contents, chosen, covariates, ~inside * CODES["out_of_range"]).T
    numbers[:, status != 0] = np.nan
    measure, point, level = np.indices(numbers.shape[1:]).reshape(3, -1)
    described = {}
    for name in (name for name in (SEX, *held) if name in shown and held.get(name) != AVERAGE):
        variable = contents.variables[name]
        values = shown[name][point]
        described[name] = (
            level_values(variable).take(values) if isinstance(variable, Factor) else values
        )
    described |= {n: shown[n][point] for n in held if isinstance(contents.variables[n], Numeric)}
    table = {
        "measure": pd.Index(contents.measures).take(chosen[measure]),
        **{name: values for name, values in described.items() if name == SEX},
        "age": shown[AGE][point],
        "centile": levels[level],
        **dict(zip(("value", "low", "high"), numbers.reshape(3, -1), strict=True)),
        "status": status_names(status[measure, point]),
    }
    return pd.DataFrame(table | {n: v for n, v in described.items() if n not in table}, copy=False)


def _numbers(values: ArrayLike, name: str) -> Array:
    try:
        numbers = np.ravel(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be one or more numbers, not {values!r}.")
    return numbers
