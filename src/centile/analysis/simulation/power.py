"""How many people does a centile need, and how far can a cut-off be trusted?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.analysis.simulation.study import named_methods, sample_sizes
from centile.analysis.simulation.trials import Scenario, Trial, run_trials
from centile.analysis.simulation.truths import SHAPES, ModelTruth, Truth, age_design
from centile.arrays import Array, centile_list, number_list
from centile.checkpoints import Checkpoints
from centile.distributions.base import INTERVAL_Z
from centile.errors import InputError
from centile.options import Power
from centile.parallel import Workers
from centile.terms.variables import AGE

MIN_PEOPLE, MAX_PEOPLE = 30, 200_000
CELLS_FOR_EACH_SIZE = 4_000_000
SAFETY = 2.0
"""A size is enough when its error is this many Monte Carlo standard errors under the target."""


@dataclass(frozen=True, repr=False)
class PowerAnswer:
    """Print it for the answer in words."""

    text: str
    people: int | None
    """The sample size, or None if none is enough."""
    by_size: pd.DataFrame
    by_age: pd.DataFrame
    by_design: pd.DataFrame
    centile: float
    error: float | None

    def __repr__(self) -> str:
        return self.text


def held_out_size(centile: float, margin: float) -> int:
    """Find how many new healthy people it takes to check a centile.

    The check is to count the share of them who fall under that centile.

    Args:
        centile: Give the centile to check, in percent.
        margin: Give the standard error that the share may have, in percentage points.

    Returns:
        The number of people.

    Example:
        >>> centile.held_out_size(1, margin=0.5)
        396
    """
    (centile,), (margin,) = centile_list([centile]), number_list([margin], "margin")
    if not margin > 0:
        raise InputError(f"The margin is in points, and must be above 0, not {margin:g}.")
    return ceil(round(centile * (100 - centile) / margin**2, 6))


class _Error(NamedTuple):
    n: int
    error: float
    error_se: float
    bias: float
    failed: int


def find_power(name: str, known: Truth, options: Power) -> PowerAnswer:
    error, people, atrophy, seed = options.error, options.people, options.atrophy, options.seed
    (level,), methods = centile_list([options.centile]), named_methods([options.method])
    unfit_error = error is not None and (people is not None or not error > 0)
    if unfit_error or not 0 <= atrophy < 100 or seed < 0:
        raise InputError("Give error (above 0) or people, not both; and an atrophy of 0 to 100.")
    recruited = age_design(options.design, known, options.age_range)
    span, change = options.ages or recruited.span, 1 - np.sign(50 - level) * atrophy / 100
    if not (len(span) == 2 and recruited.span[0] <= span[0] <= span[1] <= recruited.span[1]):
        raise InputError("The ages that matter must lie from {:g} to {:g}.".format(*recruited.span))
    base = Scenario(name, known, recruited, MAX_PEOPLE, 2, np.array([level]), seed, 1)
    wanted = np.abs(base.ages - np.clip(base.ages, *span))
    wanted = wanted <= wanted.min()
    where = f"centile {level:g} at ages {span[0]:g} to {span[1]:g}"

    def trial(n: int, design: str = recruited.name) -> Trial:
        repetitions = int(np.clip(CELLS_FOR_EACH_SIZE // n, 40, 400))
        drawn = (
            recruited if design == recruited.name else replace(recruited, name=design, people=None)
        )
        # Ages are redrawn every so often, since a planned study's are not known either.
        scenario = replace(
            base, design=drawn, n=n, repetitions=repetitions, same_ages=repetitions // 20
        )
        return run_trials([scenario], methods, Workers.of(options), Checkpoints(None))[0]

    by_size = by_design = pd.DataFrame(columns=_Error._fields)
    if error is None and people is None:
        if not isinstance(known, ModelTruth):
            raise InputError("Give the error to achieve, or a number of people, or a fitted model.")
        if known.submodel.demographics is None and known.submodel.method != "pcn":
            raise InputError("This imported model holds no uncertainty. Give an error, or people.")
        by_age = _own_reliability(known, base.ages[wanted], level, change)
        people = known.submodel.people
        lines = [f"For this model's {where}, going by its own uncertainty:"]
    else:
        trials: dict[int, Trial] = {}
        if error is None:
            people = shown = sample_sizes([people or 0])[0]
            trials[shown] = trial(shown)
            lines = [f"With {people:,} people, for {where}:"]
        else:
            people, shown, verdict = _search(trials, trial, wanted, error)
            lines = [f"For {where}, to be off by {error:g} points or less on average:", verdict, ""]
            lines.append(f"With {shown:,} people:")
        by_size = pd.DataFrame([_error(trials[n], wanted) for n in sorted(trials)])
        by_age = _simulated_reliability(trials[shown], change)[wanted]
        designs = {recruited.name: trials[shown]}
        # A study's own table brings sites and sexes, which the other designs could not match.
        if people is not None and len(recruited.people or {}) <= 1:
            designs |= {other: trial(shown, other) for other in SHAPES if other not in designs}
        by_design = pd.DataFrame(
            [{"design": d, **_error(t, wanted)._asdict()} for d, t in designs.items()]
        )
    lines += _reliability_words(by_age.dropna(), level, atrophy)
    if len(by_design) > 1:
        ranked = by_design.sort_values("error").itertuples()
        each = ", ".join(f"{row.design} {row.error:.2g}" for row in ranked)
        lines += ["", f"Where to recruit: at this size, the mean error by age design is {each}."]
    margin = error or min(level, 100 - level) / 2
    lines += [
        "",
        f"To check this on real data takes {held_out_size(level, margin):,} held-out people in "
        f"each age bin, for {level:g}% +/- {margin:g}% (one standard error).",
    ]
    return PowerAnswer(
        "\n".join(lines), people, by_size, by_age.reset_index(drop=True), by_design, level, error
    )


def _error(trial: Trial, wanted: Array) -> _Error:
    scenario = trial.scenario
    errors = (scenario.true_centiles(trial.curves[0]) - scenario.centiles)[:, wanted, 0]
    errors = np.ma.masked_invalid(errors[np.isfinite(errors).any(axis=1)])
    if len(errors) < scenario.repetitions / 2:
        return _Error(scenario.n, np.inf, 0, 0, scenario.repetitions - len(errors))
    each, reached = np.abs(errors).mean(axis=1), errors.count(axis=0)
    # What the mean's own noise would give is not bias. An age counts as often as fits reached it.
    squares = errors.mean(axis=0) ** 2 - errors.var(axis=0) / np.maximum(reached, 1)
    bias = np.ma.average(np.sqrt(np.maximum(squares, 0)), weights=reached)
    error = each.std() / np.sqrt(len(each))
    return _Error(scenario.n, each.mean(), error, bias, scenario.repetitions - len(each))


def _search(
    trials: dict[int, Trial], trial: Callable[[int], Trial], wanted: Array, target: float
) -> tuple[int | None, int, str]:
    """Close in on the smallest size that is safely enough: it, the size to describe, and words."""
    too_few, enough, n = 0, None, 500
    for _ in range(9):
        trials[n] = trial(n)
        found = _error(trials[n], wanted)
        upper = found.error + SAFETY * found.error_se
        too_few, enough = (too_few, n) if upper <= target else (n, enough)
        if enough is None and n == MAX_PEOPLE:
            if found.bias < target:
                return None, n, f"It takes more than {n:,} people, who give {found.error:.2g}."
            verdict = (
                f"No number of people is enough. Even with {n:,}, this method's bias alone "
                f"is {found.bias:.2g} points. Try a more flexible method, or narrower ages."
            )
            return None, n, verdict
        just_enough = target >= upper > 0.96 * target
        if enough and (just_enough or enough <= max(1.15 * too_few, MIN_PEOPLE)):
            break
        # Error falls with the square root of n, unless bias holds it up.
        guess = n * min((upper / target) ** 2 * 1.04, 20)
        guess = MAX_PEOPLE if found.bias > 2 * target and n > 2_000 else max(guess, 1.15 * too_few)
        guess = np.sqrt(too_few * enough) if enough and guess >= enough else guess
        n = int(np.clip(float(f"{guess:.2g}"), MIN_PEOPLE, MAX_PEOPLE))
    if enough is None:
        return None, too_few, f"It takes more than {too_few:,} people, as the error falls slowly."
    found = _error(trials[enough], wanted)
    failures = f" {found.failed} of the fits failed, and are left out." if found.failed else ""
    verdict = f"Recruit about {enough:,} people. In simulation they give {found.error:.2g}."
    return enough, enough, verdict + failures


def _reliability(ages: Array, level: float, healthy: Array, affected: Array) -> pd.DataFrame:
    """Each input is (low, middle and high; ages): the percent of people under the cut-off."""
    columns = {AGE: ages}
    for name, shares in (("false_positives", healthy), ("sensitivity", affected)):
        low, middle, high = shares if level <= 50 else 100 - shares[::-1]
        columns |= {name: middle, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(columns)


def _simulated_reliability(trial: Trial, change: float) -> pd.DataFrame:
    scenario, cuts = trial.scenario, trial.curves[0]
    shares = (pd.DataFrame(scenario.true_centiles(cuts / factor)[..., 0]) for factor in (1, change))
    healthy, affected = (share.quantile([0.025, 0.5, 0.975]).to_numpy() for share in shares)
    return _reliability(scenario.ages, scenario.centiles[0], healthy, affected)


def _own_reliability(truth: ModelTruth, ages: Array, level: float, change: float) -> pd.DataFrame:
    distribution, reach = truth.predict({AGE: ages}, 1), INTERVAL_Z * np.array([[-1], [0], [1]])
    cuts = distribution.quantile(np.array(ndtri(level / 100)))
    found = (distribution.evaluate(cuts / factor) for factor in (1, change))
    shares = (100 * ndtr(each.fitted_z.T + reach * each.standard_error.T) for each in found)
    return _reliability(ages, level, *shares)


def _reliability_words(by_age: pd.DataFrame, level: float, atrophy: float) -> list[str]:
    if by_age.empty:
        return ["- No fit reached these ages."]
    width = by_age["false_positives_high"] - by_age["false_positives_low"]
    best, worst = by_age.loc[width.idxmin()], by_age.loc[width.idxmax()]
    effect = f"a {atrophy:g}% {'loss' if level <= 50 else 'gain'}"
    return [
        f"- At age {row[AGE]:g}, where it is {quality} sure, the cut-off flags "
        f"{row['false_positives_low']:.2g}% to {row['false_positives_high']:.2g}% of healthy "
        f"people (nominally {min(level, 100 - level):g}%), and {row['sensitivity_low']:.0f}% to "
        f"{row['sensitivity_high']:.0f}% of those with {effect}."
        for quality, row in (("most", best), ("least", worst))
    ] + ["  These are 95% ranges."]
