"""Say who a model describes, what was fitted and how well: as a table, and in plain words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress, groupby
from unicodedata import normalize

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.regions import region
from centile.data.ties import Seen
from centile.distributions.bounded import Bounds
from centile.distributions.regression import Regression
from centile.errors import counted, listing, number, with_counts
from centile.families import PARAMETERS
from centile.methods.base import Stratum
from centile.methods.screening import STATUS_MEANINGS
from centile.methods.self_check import CHECKS
from centile.model.submodel import Submodel, credits_of
from centile.terms.variables import AGE, Factor, levels_of
lazy from centile.data.plain_names import UNITS, unit_of

MAX_LEVELS, MAX_PARTS = 30, 10
MOST_PEOPLE = 0.9


def describe(submodels: Sequence[Submodel]) -> str:
    credits = ("\n".join(credit.lines()) for credit in credits_of(submodels))
    return "\n\n".join([*credits, *map(_card, fits(submodels))])


def fits(submodels: Sequence[Submodel]) -> list[list[Submodel]]:
    """The submodels of each fit, which has several if its measures were split by kind."""

    def fit(submodel: Submodel) -> object:
        shared = submodel.method, submodel.software, submodel.note, submodel.people
        if submodel.method == "lifespan":  # They come a chart at a time, by the hundred.
            return submodel.method, submodel.note
        return shared if submodel.follows else id(submodel)

    return [list(parts) for _, parts in groupby(submodels, fit)]


def _card(parts: Sequence[Submodel]) -> str:
    usable = np.concatenate([part.usable for part in parts])
    first = f"A normative model of {counted(len(usable), 'measure')} ({usable.sum():,} fitted)"
    lines = reference_lines(parts, first)
    for part in parts:
        if (bounds := part.bounds) is not None:
            named = list(enumerate(part.measures))[:MAX_LEVELS]
            lines += [f"{name}: {_bounds_in_words(bounds, k)}" for k, name in named]
    if smaller := [line for part in parts for line in _smaller_references(part)]:
        lines += ["Measures that only some of these people had:", *smaller]
    lines += [*_units(parts), *_quality(pd.concat(map(summary_table, parts)))]
    lines += [note for part in parts for note in (*failure_notes(part), *poor_fit_notes(part))]
    return "\n".join(lines)


def reference_lines(parts: Sequence[Submodel], first: str) -> list[str]:
    """Who and what was fitted, after the words that start the first line."""
    submodel = parts[0]
    sizes, usable = np.hstack([p.sizes for p in parts]), np.hstack([p.usable for p in parts])
    source = (
        people_behind(sizes[usable] if usable.any() else sizes) if submodel.people else "a table"
    )
    made = f"by the method '{submodel.method}'. Made with centile {submodel.software}."
    lines = [f"{first}, from {source}, {made}", ""]
    lines += [f"Note: {submodel.note}", ""] * bool(submodel.note)
    own = [[*_people(part), "", *part.description] for part in parts]
    shared = [line for line in own[0] if all(line in others for others in own)]
    lines += [*(line and f"  {line}" for line in shared), ""]
    for part, its in zip(parts[:MAX_PARTS], own, strict=False):
        if rest := [f"    {line}" for line in its if line not in shared]:
            lines += [f"  For {listing(part.measures, 4)}:", *rest, ""]
    if parts[MAX_PARTS:]:
        lines += [f"  And {len(parts) - MAX_PARTS:,} more. The summary table has each measure.", ""]
    return lines


def _people(submodel: Submodel) -> list[str]:
    lines, demographics, adaptation = [], submodel.demographics, submodel.adaptation
    for name, variable in submodel.reference_variables.items():
        if not isinstance(variable, Factor):
            detail = (
                f"{variable.minimum:g} to {variable.maximum:g}; scored from {variable.low:.4g} "
                f"to {variable.high:.4g}" + ", where there are enough people" * bool(demographics)
            )
        elif demographics:
            detail = with_counts(variable.levels, demographics.levels[name], MAX_LEVELS)
        else:
            detail = listing(variable.levels, 8)
        lines.append(f"{submodel.age_label if name == AGE else submodel.headers[name]}: {detail}")
        if name == AGE and demographics:
            edges = submodel.age.edges(len(demographics.ages))
            bands = [f"from {edge:.3g}" for edge in edges[:-1]]
            lines.append(f"  people: {with_counts(bands, demographics.ages, MAX_LEVELS)}")
    if submodel.site_ages and (limits := submodel.site_ages.limits):
        spans = (
            f"{site} ({f'{low:.3g} to {high:.3g}' if low <= high else 'too small to score'})"
            for site, (low, high) in limits.items()
        )
        lines.append(
            f"sites that are scored only near their own ages: {listing(spans, MAX_LEVELS)}"
        )
    if adaptation.sites:
        sites = with_counts(adaptation.sites, adaptation.controls, MAX_LEVELS)
        lines.append(f"adapted, with controls: {sites}")
    for course in submodel.courses:
        place = f" at {listing(course.sites)}" * bool(course.sites)
        lines.append(
            f"healthy change{place}: from {people_behind(course.sizes.people)}, followed for up to "
            f"{course.longest:g} years"
        )
    return lines


def _units(parts: Sequence[Submodel]) -> list[str]:
    """A table does not state its units, so they are told from the size of its values."""
    by_kind = defaultdict(list)
    for part in parts:
        for k in np.flatnonzero(part.usable)[:5_000]:
            known = region(part.measures[k])
            by_kind[str(known and known.kind)].append((part.measures[k], part.typical[k, 0]))
    lines = []
    for kind, measures in sorted(by_kind.items()):
        centres = np.array([centre for _, centre in measures])
        units = Counter(unit_of(*measure) for measure in measures)
        unit = units.most_common(1)[0][0]
        unit = f", so seemingly {normalize('NFKC', unit)}" if unit and kind in UNITS else ""
        span = " to ".join(
            dict.fromkeys(number(centre) for centre in (centres.min(), centres.max()))
        )
        lines.append(
            f"Units of {kind if kind in UNITS else 'other measures'}: typical values {span}{unit}"
        )
    return lines


def people_behind(sizes: Array) -> str:
    """As in '40 people', or '40 to 900 people' where the measures differ."""
    most = counted(int(sizes.max()), "person", "people")
    return f"{sizes.min():,} to {most}" if sizes.min() < sizes.max() else most


def _smaller_references(submodel: Submodel) -> list[str]:
    """The measures that only a part of the reference had, grouped by the sites that had them."""
    seen, spans = np.any(submodel.sites_seen(), axis=0), submodel.age_spans()
    sizes, groups = submodel.sizes, defaultdict(list)
    partial = (sizes < MOST_PEOPLE * submodel.people) | ~seen.all(axis=1)
    for k in np.flatnonzero(partial & submodel.usable).tolist():
        groups[seen[k].tobytes(), int(np.log(sizes[k]) / np.log(MOST_PEOPLE) / 3)].append(k)
    lines = []
    for some in list(groups.values())[:MAX_LEVELS]:
        sites = list(compress(submodel.reference_sites, seen[some[0]]))
        place = f" at {counted(len(sites), 'site')} ({listing(sites)})" * bool(sites)
        lines.append(
            f"  {listing((submodel.measures[k] for k in some), 4)}: {people_behind(sizes[some])}"
            f"{place}; scored from age {spans[some, 0].min():.3g} to {spans[some, 1].max():.3g}"
        )
    lines += ["  The summary table has the others."] * (len(groups) > MAX_LEVELS)
    return lines


def _quality(table: pd.DataFrame) -> list[str]:
    lines = []
    if len(good := table[table["deviance"].notna()]):
        low, middle, high = good["explained"].quantile([0, 0.5, 1])
        span = f" ({low:.0%} to {high:.0%})" * (len(good) > 1)
        explained = f" The covariates explain about {middle:.0%} of a measure's variance{span}."
        lines.append(
            f"Fit: {counted(len(good), 'fit')} converged.{explained * (middle >= 0)} To check the "
            "centiles, use `centile evaluate`."
        )
    if len(logged := table["measure"][table["scale"] == "log"]):
        lines.append(f"On a log scale: {listing(logged)}.")
    if total := int(table["left_out"].sum()):
        lines.append(f"Left out of the fit: {counted(total, 'value')}.")
    return lines


def _labelled(submodel: Submodel) -> list[tuple[str, Stratum]]:
    levels = levels_of(submodel.variables, submodel.by)
    labels = [f"{submodel.by} {level}: " for level in levels] or [""]
    return list(zip(labels, submodel.strata, strict=True))


def summary_table(submodel: Submodel) -> pd.DataFrame:
    """Counts are summed over the levels of `by`."""
    strata, measures = _labelled(submodel), range(len(submodel.measures))
    n, left_out, deviance, edf = (
        np.array([getattr(stratum.statistics, name) for _, stratum in strata])
        for name in ("n", "left_out", "deviance", "edf")
    )
    words = [[_measure_summary(stratum, k) for _, stratum in strata] for k in measures]
    if submodel.bounds is not None:
        words = [
            [f"{_bounds_in_words(submodel.bounds, k)}; {w}" for w in words[k]] for k in measures
        ]
    norms = [stratum.norm for _, stratum in strata if isinstance(stratum.norm, Regression)]
    logged = np.any([0 * n[0], *(norm.estimates.scale.bend for norm in norms)], axis=0)
    poles = logged.astype(int)
    if submodel.bounds is not None:
        poles = np.isfinite([submodel.bounds.low_pole, submodel.bounds.high_pole]).sum(axis=0)
    spans = np.where(submodel.usable[:, None], submodel.age_spans(), np.nan)
    table = {
        "measure": submodel.measures,
        "n": n.sum(axis=0),
        "family": strata[0][1].norm.family_name,
        "edf": edf.sum(axis=(0, 2)),
        "deviance": deviance.sum(axis=0),
        "status": submodel.statuses,
        "method": submodel.method,
        "scale": np.array(["linear", "log", "logit"])[poles].tolist(),
        "left_out": left_out.sum(axis=0),
        "sites": np.any(submodel.sites_seen(), axis=0).sum(axis=1),
        **dict(zip(("age_low", "age_high"), spans.T, strict=True)),
        "explained": _explained(submodel),
        "failed_checks": _failed(submodel),
        **{
            f"edf_{name}": column
            for name, column in zip(PARAMETERS, edf.sum(axis=0).T, strict=True)
        },
        "description": [
            " | ".join(a + b for (a, _), b in zip(strata, texts, strict=True)) for texts in words
        ],
    }
    if submodel.method == "mfp":
        table["powers"] = [
            " | ".join(a + s.statistics.details[k] for a, s in strata) for k in measures
        ]
    return pd.DataFrame(table)


@np.errstate(all="ignore")
def _explained(submodel: Submodel) -> Array:
    """Within the levels of `by`."""
    records = submodel.statistics
    if not records[0].explained.size:
        return np.full(len(submodel.measures), np.nan)
    weights = np.array([each.n * (each.status == "ok") for each in records])
    return np.asarray(
        np.sum(weights * [r.explained for r in records], axis=0) / weights.sum(axis=0)
    )


def _bounds_in_words(bounds: Bounds, k: int) -> str:
    return Seen(bounds.low[k], bounds.high[k], bounds.step[k]).in_words()


def _failed(submodel: Submodel) -> list[str]:
    """The checks that each measure failed, at any level of `by`."""
    failed = np.any([stratum.statistics.failed for stratum in submodel.strata], axis=0)
    return [", ".join(compress(CHECKS, row)) for row in failed.tolist()]


def scored_though_poor(submodel: Submodel) -> Array:
    """Whether each measure failed the fit's check of itself, and is scored all the same."""
    records = submodel.statistics
    return np.asarray(np.any([r.failed.any(axis=1) & (r.status == "ok") for r in records], axis=0))


def poor_fit_words(method: str, named: str) -> str:
    return (
        f"The centiles of '{method}' do not describe the reference's own values of {named}. "
        "They are still scored, but the method 'auto' may fit better."
    )


def poor_fit_notes(submodel: Submodel) -> list[str]:
    failed, poor = _failed(submodel), np.flatnonzero(scored_though_poor(submodel))
    named = (f"{submodel.measures[k]} ({failed[k]})" for k in poor)
    return [poor_fit_words(submodel.method, listing(named))] if len(poor) else []


def _measure_summary(stratum: Stratum, k: int) -> str:
    statistics = stratum.statistics
    if statistics.status[k] != "ok":
        return f"not fitted: {STATUS_MEANINGS[statistics.status[k]]}"
    spread = f" and {statistics.edf[k, 1]:.1f} for spread" if statistics.edf[k, 1] else ""
    location = f"{statistics.edf[k, 0]:.1f} df for location{spread}" * bool(
        statistics.edf[k, 0] >= 0
    )
    left_out = f"{counted(statistics.left_out[k], 'value')} left out" * bool(statistics.left_out[k])
    words = [location, statistics.details[k], *stratum.norm.describe(k), left_out]
    return "; ".join(filter(None, words))


def failure_notes(submodel: Submodel) -> list[str]:
    notes = []
    for label, stratum in _labelled(submodel):
        for name, meaning in STATUS_MEANINGS.items():
            if failed := list(compress(submodel.measures, stratum.statistics.status == name)):
                place = f" for {label[:-2]}" if label else ""
                notes.append(f"Not fitted{place}, because {meaning} ({name}): {listing(failed)}.")
    return notes
