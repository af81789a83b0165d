"""Stop a table whose units or sex codes differ from the model's, before it gets wrong scores."""

from collections.abc import Sequence

import numpy as np

from centile.arrays import Array
from centile.errors import InputError, listing
from centile.methods.fitted import distributions
from centile.model.contents import Contents
from centile.solver.design import Design
from centile.terms.variables import AGE, SEX, Covariates, Factor, Numeric, take

MOST = 0.8
"""The share of values that must agree on another unit."""
PER_YEAR = {"months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
NOT_YEARS = 115
"""A median age above this is not in years."""
FEWEST_OF_EACH_SEX = 3
SWAP_T = 4.0

_UNIT_HINTS = {
    -6: "litres for mm3",
    -3: "cm3 (ml) for mm3",
    -2: "cm2 for mm2",
    -1: "cm for mm",
    1: "mm for cm",
    2: "mm2 for cm2",
    3: "mm3 for cm3 (ml)",
    6: "mm3 for litres",
}


def _unit_error(names: Sequence[str], power: int) -> InputError:
    hint = f" (such as {_UNIT_HINTS[power]})" if power in _UNIT_HINTS else ""
    return InputError(
        f"The values of {listing(names)} are about {10.0**power:g} times the model's, so they seem "
        f"to be in another unit{hint}. Multiply them by {10.0**-power:g}."
    )


def check_covariate_unit(name: str, header: str, variable: Numeric, values: Array) -> None:
    values = values[~np.isnan(values)]

    def share_inside(factor: float) -> float:
        return float(
            np.mean((values >= variable.low * factor) & (values <= variable.high * factor))
        )

    if not len(values) or share_inside(1) > 0.5:
        return
    median = float(np.median(values))
    if name == AGE:
        if median > NOT_YEARS >= variable.typical:
            likely = max(PER_YEAR, key=lambda unit: share_inside(PER_YEAR[unit]))
            raise InputError(
                f"The ages in '{header}' seem to be in {likely} (median {median:g}), but the "
                f"model's run from {variable.minimum:g} to {variable.maximum:g}. Use years."
            )
        for unit, count in PER_YEAR.items():
            if variable.typical > NOT_YEARS >= median and share_inside(1 / count) >= MOST:
                raise InputError(
                    f"The ages in '{header}' seem to be in years (median {median:g}), but the "
                    f"model's seem to be in {unit}. Give them in the model's unit."
                )
    elif median * variable.typical > 0:
        power = round(np.log10(median / variable.typical))
        if abs(power) >= (1 if len(values) > 2 else 3) and share_inside(10.0**power) >= MOST:
            raise _unit_error([header], power)


@np.errstate(divide="ignore", invalid="ignore")
def check_measure_units(
    contents: Contents, measures: Array, headers: Sequence[str], values: Array, usable: Array
) -> None:
    """Another unit puts nearly all values one power of ten away, further than disease could."""
    centre, spread = contents.fitted.fits.typical[measures].T
    rows = _sample(np.flatnonzero(usable.any(axis=1)), 1000)
    if not len(rows):
        return
    # A zero is the same in every unit.
    counted = usable[rows] & (values[rows] != 0)
    count = counted.sum(axis=0)
    size = np.maximum(np.abs(centre), spread)
    decades = np.where(counted, np.log10(np.abs(values[rows]) / size), np.nan)
    middle = np.maximum(count - 1, 0)[None] // 2
    power = np.rint(np.take_along_axis(np.sort(decades, axis=0), middle, axis=0)[0])
    if not np.any(np.abs(power) >= 1):
        return
    noise = spread / size / np.log(10)
    # Measures that straddle zero show their unit only by their spread, which takes many values.
    signed = np.abs(centre) < spread
    agree = counted & (np.abs(decades - power) < np.where(signed, 1.5, 0.1 + 4 * noise))
    agree &= signed | (values[rows] * centre > 0)
    suspect = (np.abs(power) >= np.clip(10 * noise, 1, 2.5)) & (agree.sum(axis=0) >= MOST * count)
    suspect &= count >= np.where(signed, 10, 1)
    for candidate in np.unique(power[suspect]):
        same = suspect & (power == candidate)
        # One or two odd cells are gross errors, unless they are all there is.
        alone = abs(candidate) == 3 and np.array_equal(same, count > 0)
        if count[same].sum() >= 3 or alone:
            raise _unit_error([headers[k] for k in np.flatnonzero(same).tolist()], int(candidate))


def _sample(positions: Array, most: int) -> Array:
    return positions[:: max(-(-len(positions) // most), 1)]


@np.errstate(all="ignore")
def check_sex_swap(
    contents: Contents,
    measures: Array,
    covariates: Covariates,
    values: Array,
    usable: Array,
    header: str,
) -> None:
    """Regress each person's z on what being the other sex would do to it.

    The slope is 0 under the right coding and 1 under the swapped one. Averaging it over the two
    sexes cancels whatever they share, such as atrophy.
    """
    fitted, variable = contents.fitted, contents.variables[SEX]
    assert isinstance(variable, Factor)
    scored, sex = usable.any(axis=1), covariates[SEX]
    by_sex = [_sample(np.flatnonzero(scored & (sex == code)), 400) for code in (0, 1)]
    if min(map(len, by_sex)) < FEWEST_OF_EACH_SEX:
        return
    rows, columns = np.concatenate(by_sex), _sample(np.flatnonzero(usable.any(axis=0)), 300)
    both = take(covariates, np.tile(rows, 2))
    both[SEX][len(rows) :] ^= 1
    design = Design(fitted.structure, both, with_products=False)
    estimates = fitted.fits.estimates[measures[columns]]
    y = np.tile(values[np.ix_(rows, columns)], (2, 1))
    tiles = distributions(fitted.family, design, estimates, predictive=False, uncertain=False)
    given, swapped = np.split(np.concatenate([t.fitted_z(y[part]) for part, t in tiles]), 2)
    good = usable[np.ix_(rows, columns)] & (np.abs(given) + np.abs(swapped) < 12)
    given, shift = np.where(good, given, 0), np.where(good, given - swapped, 0)

    slopes, variances = [], []
    for part in np.split(np.arange(len(rows)), [len(by_sex[0])]):
        products, squares = np.vecdot(given[part], shift[part]), np.vecdot(shift[part], shift[part])
        slopes.append(products.sum() / squares.sum())
        scatter = np.sum((products - slopes[-1] * squares) ** 2) * len(part) / (len(part) - 1)
        # Measures are not negatively correlated overall, so chance scatter has this floor.
        variances.append(max(scatter, squares.sum()) / squares.sum() ** 2)
    slope, error = np.mean(slopes), np.sqrt(np.sum(variances)) / 2
    if slope > max(0.5, SWAP_T * error) and slope < 1.5 + 3 * error:
        a, b = variable.levels
        meaning = {level: code for code, level in contents.sex_codes.items()}
        first, second = meaning.get(a, a), meaning.get(b, b)
        raise InputError(
            f"The codes in the sex column '{header}' seem swapped: these people fit the model far "
            f"better as the other sex. If so, use --sex-codes {first}={b},{second}={a}; if not, "
            f"--sex-codes {first}={a},{second}={b} (sex_codes= in Python)."
        )
