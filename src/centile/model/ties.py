"""Give the measures with a floor, a ceiling or few values to a method that can take them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from centile.arrays import Array, spaced
from centile.data.dataset import Dataset
from centile.data.headers import Headers
from centile.data.measures import matching
from centile.data.ties import SCREENED_ROWS, Seen, see, worth_a_look
from centile.data.where import pairs
from centile.distributions.bounded import Bounds
from centile.errors import InputError, listing
from centile.methods.auto import Auto
from centile.methods.preparation import Steps
from centile.methods.tied import HurdleAuto, IntervalAuto
from centile.model.plan import FitPlan
from centile.notes import inform
from centile.options import Ranges, as_list
from centile.parallel import slices
from centile.terms.variables import SITE

Span = tuple[float, float]
LARGE_SHARE, VERY_FEW_VALUES = 0.05, 12
"""A continuous model is plainly wrong with so many at a bound, or with so few values."""


def declared_bounds(given: Ranges | None, measures: Sequence[str]) -> dict[str, Span]:
    if not isinstance(given, Mapping):
        given = [part for text in as_list(given) for part in re.split(r",(?=[^=]*=)", text)]
    found: dict[str, Span] = {}
    headers = Headers(measures)
    for pattern, span in pairs(given, "--bounds").items():
        if not (names := matching(pattern, headers)):
            raise InputError(
                f"--bounds names '{pattern}', which is not among the measures: {listing(measures)}."
            )
        found |= dict.fromkeys(names, _span(pattern, span))
    return found


def _span(name: str, given: Any) -> Span:
    try:
        first, last = given.split(":") if isinstance(given, str) else given
        low = -np.inf if first in (None, "") else float(first)
        high = np.inf if last in (None, "") else float(last)
    except TypeError, ValueError:
        low = high = np.nan
    if not low < high or np.isinf([low, high]).all():
        raise InputError(
            f"Cannot read the bounds of '{name}'. Write the lowest and then the highest possible "
            "value, as in MMSE=0:30, or leave one out, as in lesions=0:."
        )
    return low, high


def find_ties(dataset: Dataset, bounds: Ranges | None) -> dict[str, Seen]:
    """Only the measures that are not plainly continuous."""
    declared, found = declared_bounds(bounds, dataset.measures), {}
    sample, names = spaced(np.arange(len(dataset)), SCREENED_ROWS), np.array(dataset.measures)
    weights = dataset.weights(np.arange(len(dataset)))
    for block in slices(len(names), 500):
        likely = worth_a_look(dataset.block(block, sample)) | np.isin(names[block], [*declared])
        some = names[block][likely].tolist()
        for name, y in zip(some, dataset.of_measures(some).block().T if some else (), strict=True):
            if name in declared:
                _check_within(name, y, *declared[name])
            present = ~np.isnan(y[:, None])
            visits = max(present.sum(), 1) / max(weights.people(present)[0], 1)
            if (seen := see(y, name, declared.get(name), visits)).anything:
                found[name] = seen
    return found


def _check_within(name: str, y: Array, low: float, high: float) -> None:
    outside = y[(y < low) | (y > high)]
    if len(outside) > max(LARGE_SHARE * np.count_nonzero(~np.isnan(y)), 3):
        raise InputError(
            f"{len(outside):,} values of {name} are outside its bounds, {low:g} to {high:g}. They "
            f"run from {outside.min():g} to {outside.max():g}. Mend the bounds, or the values."
        )


def with_ties(plans: Sequence[FitPlan], ties: Mapping[str, Seen]) -> list[FitPlan]:
    """The default model's measures are split by kind. Other methods learn which to refuse."""
    result = []
    for plan in plans:
        own = {name: ties[name] for name in plan.measures if name in ties}
        if not own or type(plan.method) is not Auto:
            plain = {name: seen for name, seen in own.items() if needs_auto(seen)}
            result.append(replace(plan, refused=tuple(plain)))
            continue
        follows = dict(zip(plan.measures, ("", *plan.measures), strict=False))
        if continuous := tuple(name for name in plan.measures if name not in own):
            result.append(replace(plan, measures=continuous, follows=follows))
        # A step of preparation would move the ties apart, so its column becomes a term instead.
        request, icv = plan.method.request, plan.steps.icv
        roles = tuple(dict.fromkeys([*request.roles, *{SITE} & plan.columns.keys()]))
        covariates = tuple(dict.fromkeys([*request.covariates, *filter(None, [icv])]))
        request = replace(request, roles=roles, covariates=covariates)
        for hurdle, kind in ((False, IntervalAuto), (True, HurdleAuto)):
            if some := {name: seen for name, seen in own.items() if seen.hurdle == hurdle}:
                part = replace(plan, measures=tuple(some), ties=some, follows=follows)
                result.append(replace(part, method=kind(request), steps=Steps()))
        for name, seen in list(own.items())[:20]:
            inform("ties", f"{name}: {seen.in_words()}.")
        if plan.steps.summary():
            inform("ties", f"Not prepared, as that would move their ties apart: {listing(own)}.")
    return result


def needs_auto(seen: Seen) -> bool:
    few = seen.step >= 0.5 and seen.distinct <= VERY_FEW_VALUES
    return few or max(seen.at_low, seen.at_high) >= LARGE_SHARE


def bounds_of(ties: Sequence[Seen]) -> Bounds:
    """Before their latent scales are chosen."""
    low, high, step, least, most = np.array([(*seen[:3], seen.least, seen.most) for seen in ties]).T
    low_pole = np.where([seen.hurdle for seen in ties], low, -np.inf)
    return Bounds(low, high, step, low_pole, np.full(len(low), np.inf), least, most)
