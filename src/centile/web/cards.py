"""What the forms need to know of a model: its measures and covariates, in plain words."""

import math
from typing import NamedTuple

import centile
from centile.data.headers import meaning
from centile.data.plain_names import (
    GROUPS,
    group_of,
    plain_name,
    plain_names,
    structure_name,
    unit_of,
)
from centile.data.regions import ICV, region
from centile.data.sides import is_derived
from centile.reports.brains import Brain, brains
from centile.terms.variables import AGE, SEX, SITE, Factor, Numeric, levels_of


class Measure(NamedTuple):
    name: str
    group: str
    unit: str
    typical: float
    covariates: list[str]


class Covariate(NamedTuple):
    name: str
    unit: str
    levels: tuple[str, ...] = ()
    span: tuple[float, float, float] = (0, 0, 0)
    """The lowest, the typical and the highest."""
    step: float = 0


class Card(NamedTuple):
    measures: dict[str, Measure]
    """Those that were fitted."""
    covariates: dict[str, Covariate]
    sexes: tuple[str, ...]
    ages: tuple[float, float]

    def typical(self) -> dict[str, float]:
        covariates = {key: each.span[1] for key, each in self.covariates.items()}
        return covariates | {key: each.typical for key, each in self.measures.items()}

    def by_group(self) -> dict[str, list[str]]:
        groups = {g: [k for k, each in self.measures.items() if each.group == g] for g in GROUPS}
        return {group: measures for group, measures in groups.items() if measures}

    def brains(self) -> list[Brain]:
        return brains(list(self.measures))

    def pairs(self) -> dict[str, dict[str, dict[str | None, str]]]:
        """The measures that can be typed: by section, structure and side."""
        sections: dict[str, dict[str, dict[str | None, str]]] = {}
        for measure in (measure for measure in self.measures if not is_derived(measure)):
            known, section = region(measure), "Volumes and other measures"
            if known and known.atlas in CORTEX:
                section = f"Cortical {known.kind or 'regions'} ({CORTEX[known.atlas]})"
            elif known and known.kind in ("thickness", "area"):
                section = f"Overall {known.kind}"
            rows, name = sections.setdefault(section, {}), structure_name(measure)
            side = known.side if known else None
            rows.setdefault(measure if side in rows.get(name, ()) else name, {})[side] = measure
        return dict(sorted(sections.items(), key=lambda pair: not pair[0].startswith("Volumes")))


CORTEX = {"DK": "Desikan-Killiany", "DKT": "DKT", "pial": "pial", "Destrieux": "Destrieux"}


def card_of(model: centile.Model) -> Card:
    names, measures = plain_names(model.measures), {}
    covariates: dict[str, Covariate] = {}
    for each in model.submodels:
        needed = [name for name in each.variables if name not in (AGE, SEX, SITE, *each.assumed)]
        headers = [each.headers[name] for name in needed]
        for name, header in zip(needed, headers, strict=True):
            covariates.setdefault(header, _covariate(header, each.variables[name]))
        for key, typical, usable in zip(
            each.measures, each.typical[:, 0], each.usable, strict=True
        ):
            if usable:
                unit, typical = unit_of(key, typical), float(typical)
                measures[key] = Measure(names[key], group_of(key), unit, typical, headers)
    summary = model.summary()
    return Card(
        {key: measures[key] for key in model.measures if key in measures},
        covariates,
        max((levels_of(each.variables, SEX) for each in model.submodels), key=len),
        (float(summary["age_low"].min()), float(summary["age_high"].max())),
    )


def _covariate(header: str, variable: Numeric | Factor) -> Covariate:
    if isinstance(variable, Factor):
        return Covariate(header, "", variable.levels)
    name = f"Head size ({header})" if meaning(header) == ICV else plain_name(header)
    # A slider stops at round numbers, inside the range.
    digits = 2 - round(math.log10(variable.maximum - variable.minimum or 1))
    step = 10.0**-digits
    ends = math.ceil(variable.minimum / step) * step, math.floor(variable.maximum / step) * step
    low, typical, high = (round(x, digits) for x in (ends[0], variable.typical, ends[1]))
    return Covariate(name, unit_of(header, variable.typical), (), (low, typical, high), step)
