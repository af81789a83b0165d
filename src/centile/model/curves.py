"""Centile curves with their bands, and a family's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from centile.arrays import Array, centile_list, number_list, round_numbers
from centile.data.cells import label, labels
from centile.data.headers import Headers
from centile.data.sexes import decoded
from centile.data.where import pairs
from centile.distributions.base import PredictiveDistribution, Rescaled, Tiled
from centile.distributions.regression import Parametric
from centile.distributions.rescaling import Rescaling
from centile.errors import InputError, listing
from centile.families import FAMILIES, LINKS, PARAMETERS
from centile.messages import how
from centile.model.cells import MAX_CELLS
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names, adjustments
from centile.model.statuses import CODES, cell_status, status_names
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.options import Where
from centile.parallel import Workers
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Factor, levels_of

LOG_AGE_RATIO = 20
LOG_AGE_TICKS = (-0.25, 0, 1, 2, 5, 10, 20, 40, 80)


def on_log_age(low: float, high: float) -> bool:
    """Whether a straight axis would squeeze infancy. The axis is then log(age + 1)."""
    return 0 < LOG_AGE_RATIO * (low + 1) <= high + 1


def spread_ages(low: float, high: float, count: int) -> Array:
    """Evenly along a chart's axis."""
    if not on_log_age(low, high):
        return np.linspace(low, high, count)
    return np.r_[low, np.geomspace(low + 1, high + 1, count)[1:-1] - 1, high]


def settings(submodel: Submodel, at: Where | None, only_given: bool = False) -> dict[str, float]:
    """The value, or level code, at which every covariate but age is held. Sex only if given."""
    averaged = {*submodel.averaged, *submodel.variables.keys() - submodel.reference_variables}
    held: dict[str, float] = {
        name: submodel.assumed.get(name, AVERAGE if name in averaged else variable.typical)
        for name, variable in submodel.variables.items()
        if name not in (AGE, SEX) and not only_given
    }
    names = {submodel.headers[name]: name for name in submodel.variables if name != AGE}
    names |= {name: name for name in names.values()}
    for key, value in pairs(at, "--at").items():
        header = key if key in names else Headers(submodel.headers.values()).find(key)
        header = header or key.lower()
        if header not in names:
            known = listing(dict.fromkeys(names.values())) or "none"
            raise InputError(f"at= cannot fix '{key}'. The model's covariates beside age: {known}.")
        held[names[header]] = _setting(submodel, names[header], value)
    return held


def own_part(at: Where | None, submodel: Submodel, chosen: Sequence[tuple[Submodel, Any]]) -> Where:
    """Without the covariates that only other parts have, as head size is to a thickness."""

    def has(each: Submodel, key: str) -> bool:
        return key in each.variables or bool(Headers(each.headers.values()).find(key))

    return {
        key: value
        for key, value in pairs(at, "--at").items()
        if has(submodel, key) or not any(has(each, key) for each, _ in chosen)
    }


def _setting(submodel: Submodel, name: str, value: object) -> float:
    variable = submodel.variables[name]
    if isinstance(variable, Factor):
        text = label(value)
        if name == SEX and text:
            text = decoded(labels(pd.Series([text])), submodel.coding.sex_codes).names[0]
        known = [level.casefold() for level in variable.levels]
        if text.casefold() not in known:
            raise InputError(f"The model has no {name} '{value}', only {listing(variable.levels)}.")
        return (
            variable.levels.index(text) if text in variable.levels else known.index(text.casefold())
        )
    number = float(pd.to_numeric(str(value), errors="coerce"))
    if not variable.low <= number <= variable.high:
        raise InputError(
            f"{name} must be a number from {variable.low:.4g} to {variable.high:.4g}, not {value}."
        )
    return number


def level_values(variable: Factor) -> pd.Index:
    """Levels as numbers where the table had numbers."""
    whole = all(level.lstrip("-").isdecimal() and len(level) < 18 for level in variable.levels)
    return pd.Index([int(level) for level in variable.levels] if whole else variable.levels)


def only_fitted(chosen: Sequence[tuple[Submodel, Array]]) -> list[tuple[Submodel, Array]]:
    """The others are named."""
    unfitted = listing(each.measures[k] for each, some in chosen for k in some[~each.usable[some]])
    fitted = [(each, some[each.usable[some]]) for each, some in chosen if each.usable[some].any()]
    if not fitted:
        raise InputError(
            f"There are no curves for {unfitted}: not fitted." + how(" See `centile info`.")
        )
    if unfitted:
        warn("not_fitted", f"No curves for the measures that were not fitted: {unfitted}.")
    return fitted


class Grid:
    """Some fitted measures, at each sex and age."""

    def __init__(
        self, submodel: Submodel, ages: ArrayLike | None, held: Mapping[str, float], measures: Array
    ) -> None:
        age, span = submodel.age, (submodel.age.minimum, submodel.age.maximum)
        usual = round_numbers(*span, 100) if span[1] > span[0] else np.array(span[:1])
        ages = usual if ages is None else number_list(ages, "ages")
        self.submodel, self.measures = submodel, measures

        sexes = range(len(levels_of(submodel.variables, SEX)) or 1)
        shown = {SEX: np.repeat([held[SEX]] if SEX in held else sexes, len(ages))}
        self.points = len(shown[SEX])
        shown[AGE] = np.resize(ages, self.points)
        shown |= {name: np.full(self.points, value) for name, value in held.items()}
        self._shown = {name: values for name, values in shown.items() if name in submodel.variables}
        self._inside = (shown[AGE] >= age.low) & (shown[AGE] <= age.high)
        if not self._inside.all():
            warn("not_scored", f"No curves at ages outside {age.low:.4g} to {age.high:.4g}.")
        self.covariates = self._shown | {AGE: np.where(self._inside, shown[AGE], age.typical)}

    @property
    def at_adapted_site(self) -> bool:
        sites = self.covariates.get(SITE, np.zeros(0))
        return bool(np.any(sites >= len(self.submodel.reference_sites)))

    def predict(self, columns: int, workers: Workers, uncertain: bool = True) -> Tiled:
        if len(self.measures) * self.points * columns > MAX_CELLS:
            raise InputError(f"That is over {MAX_CELLS:,} rows. Ask for fewer ages or measures.")
        label = "Drawing curves" * uncertain
        return self.submodel.predict(self.covariates, self.measures, workers, label, uncertain)

    def status(self) -> Array:
        """(measures, points)"""
        outside = ~self._inside * CODES["out_of_range"]
        return cell_status(self.submodel, self.measures, self.covariates, outside).T

    def table(
        self,
        names: Sequence[str],
        numbers: Array,
        centiles: Array | None = None,
        status: Array | None = None,
    ) -> pd.DataFrame:
        """`numbers` is (names, measures, points, centiles)."""
        status = self.status() if status is None else status
        numbers[:, status != 0] = np.nan
        measure, point, level = np.indices(numbers.shape[1:]).reshape(3, -1)
        described, sites = {}, self.covariates.get(SITE, np.full(self.points, AVERAGE))
        for name, values in self._shown.items():
            variable = self.submodel.variables[name]
            if not isinstance(variable, Factor):
                described[name] = values[point]
            elif values[0] != AVERAGE:
                described[name] = level_values(variable).take(values[point])
        table = {
            "measure": pd.Index(self.submodel.measures).take(self.measures[measure]),
            **{name: described.pop(name) for name in (SEX, AGE) if name in described},
            **({} if centiles is None else {"centile": centiles[level]}),
            **dict(zip(names, numbers.reshape(len(names), -1), strict=True)),
            "status": status_names(status[measure, point]),
            SITE_ADJUSTMENT: adjustment_names(adjustments(self.submodel, sites)[point]),
        }
        return pd.DataFrame(
            table | {n: v for n, v in described.items() if n not in table}, copy=False
        )


def curves(grid: Grid, centiles: ArrayLike, workers: Workers) -> pd.DataFrame:
    levels = centile_list(centiles)
    numbers = grid.predict(len(levels), workers).bands(levels).transpose(0, 3, 2, 1)
    return grid.table(["value", "low", "high"], numbers, levels)


def parameters(grid: Grid) -> pd.DataFrame:
    norm = grid.submodel.strata[0].norm
    if getattr(norm, "widening", None) not in ("none", "unknown") or grid.at_adapted_site:
        place = " at an adapted site" * grid.at_adapted_site
        other = "" if place else ", or fit with lms or gamlss"
        raise InputError(
            f"The scores of '{grid.submodel.method}'{place} do "
            "not follow from a table of parameters. "
            f"Use its curves{other}."
        )
    family = FAMILIES[norm.family_name]
    ends = [end for end in (family.support.low, family.support.high) if np.isfinite(end)]

    def in_units(tile: PredictiveDistribution) -> list[Array]:
        steps: list[Rescaling] = []
        while isinstance(tile, Rescaled):
            steps.insert(0, tile.rescaling)
            tile = tile.inner
        assert isinstance(tile, Parametric)
        links = zip(family.links, tile.eta, strict=True)
        mu, sigma, *shape = (LINKS[link][1](eta) for link, eta in links)
        mu, scale, undescribed = tile.scale.backward(mu), np.ones(1), False
        for step in steps:
            prepared, mu, scale = mu, step.backward(mu), scale * step.scale
            moves = (np.abs(step.shift + (step.scale - 1) * end) for end in ends)
            shifted = sum(moves) > 1e-6 * np.abs(mu)
            undescribed |= bool(np.any(shifted | step.bends(mu, prepared)))
        if undescribed:
            raise InputError(
                f"The model's preparation shifts the values, and no '{family.name}' parameters "
                "describe the result. Use its curves, or fit with covariates in its place."
            )
        return [mu, sigma * (1 if ends else tile.scale.spread * scale), *shape]

    numbers = grid.predict(1, Workers(), uncertain=False).map(in_units, len(family.links))
    table = grid.table(PARAMETERS[: len(family.links)], numbers.mT[..., None])
    lms = {"L": "nu", "M": "mu", "S": "sigma"} if family.name == "bccg" else {}
    return table.assign(**{letter: table[name] for letter, name in lms.items()})
