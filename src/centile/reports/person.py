"""One person's page. It holds nothing of anyone else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from centile.analysis.ties import ZRange, chances
from centile.arrays import Array
from centile.errors import counted, listing, number
from centile.methods.screening import STATUS_MEANINGS
from centile.model.cells import Cells
from centile.model.scoring import TIE_COLUMNS, score, threshold_z
from centile.model.sites import ADJUSTMENTS
from centile.model.summary import people_behind
from centile.options import Threshold
from centile.reports.figures import SEX_WORDS
from centile.reports.page import Cell, Page
from centile.reports.scores import add_brains
from centile.reports.sketch import Sketch, sketches, thin_stretches
from centile.terms.variables import AGE, SEX, SITE, Factor

YEARS_EACH_WAY = 15
MAX_CHARTS = 400
SCANNER = {
    "none": "The norms do not allow for the scanner. If it is not the reference's, every score may "
    "be shifted.",
    "population": "The model has no controls from this scanner, so the intervals are wide.",
    "average": "This scanner is taken to be average. If it is not, every score is shifted.",
}


class Grade(NamedTuple):
    words: str
    sign: str
    colour: str


# Purple and orange are told apart by colour-blind readers, and each grade has its own sign too.
GRADES = {
    -3: Grade("almost surely low", "▼▼", "#6a51a3"),
    -2: Grade("probably low", "▼", "#a9a0d2"),
    -1: Grade("possibly low", "▽", "#dedcee"),
    0: Grade("in the usual range", "", "#e9f1e6"),
    1: Grade("possibly high", "△", "#fee3c0"),
    2: Grade("probably high", "▲", "#fdb35f"),
    3: Grade("almost surely high", "▲▲", "#d9700a"),
}
SURENESS = (0.05, 0.5, 0.95)
NO_SCORE = {
    "missing": "the value, or something that its norm depends on, is missing",
    "out_of_range": "the reference has too few people like this in age, or in a covariate",
    "implausible": "the value cannot be real, or would fit only in another unit",
    "out_of_support": "the value is outside the range that the model can describe",
    "new_site": "the model has no controls from this site",
    "new_sex": "the reference has nobody of this sex",
    "new_level": "the reference has nobody in this category",
} | {status: f"the measure has no norm, as {why}" for status, why in STATUS_MEANINGS.items()}


def person_page(
    located: Sequence[Cells], rows: Array, threshold: Threshold, overall: float
) -> Page:
    """`rows` are the person's visits in order. `overall` is their overall centile, or NaN."""
    limits = 100 * ndtr(threshold_z(threshold))
    parts = [cells.take(rows) for cells in located]
    visits = [score(cells, threshold) for cells in parts]
    latest = pd.concat([table.tail(len(table) // len(rows)) for table in visits], ignore_index=True)
    ends = ZRange.of_centiles(*latest.reindex(columns=["z", *TIE_COLUMNS]).to_numpy().T)
    latest["under"], latest["over"] = ends.beyond(*threshold_z(threshold))
    latest["distance"], latest["tied"] = np.abs(ends.inner()), ends.tied
    latest["first"], latest["last"] = 100 * ndtr([ends.low, ends.high])
    latest["place"] = list(map(_place, latest["first"], latest["last"]))
    shares = (chances(cells, *threshold_z(threshold))[:, -1] for cells in parts)
    chance = np.nansum(np.hstack(list(shares)), axis=1)
    # With no interval, a value beyond the threshold is only probably so.
    beyond = {"p_below": latest["under"], "p_above": latest["over"]}
    low, high = (
        np.searchsorted(SURENESS, latest[p].fillna(0.75 * marks)) for p, marks in beyond.items()
    )
    latest["people"] = np.concatenate([cells.submodel.sizes[cells.measures] for cells in parts])
    latest["grade"] = np.where(low > high, -low, high)
    latest["sketch"] = pd.Series(
        [s for cells, z in zip(parts, visits, strict=True) for s in _sketches(cells, z, limits)],
        dtype=object,
    )
    scored = latest[latest["status"] == "ok"]
    scored = scored.iloc[np.argsort(-scored["distance"].to_numpy(), kind="stable")]

    page = Page(f"Brain measures of {located[0].dataset.ids[rows[-1]]}")
    sizes = (scored if len(scored) else latest)["people"].to_numpy()
    source = people_behind(sizes) if sizes.all() else "a published table"
    page.text(f"{_about(parts[0])} Compared with norms from {source}.")
    page.heading("Findings")
    findings = _findings(scored, len(latest), limits, chance, overall)
    if unreal := listing(latest["measure"][latest["status"] == "implausible"]):
        findings.append(
            f"Check these values, which cannot be real or are in another unit: {unreal}."
        )
    page.add("list", items=findings + _cautions(parts))
    page.text(
        "This report is for research use. It is not a diagnosis, and it takes the measurements as"
        " exact."
    )
    if len(scored):
        _regions(page, latest, scored, limits)
    for status, unscored in latest[latest["status"] != "ok"].groupby("status"):
        page.heading(f"Not scored: {counted(len(unscored), 'measure')}")
        page.text(f"Because {NO_SCORE[status]}: {listing(unscored['measure'], MAX_CHARTS)}.")
    return page


def _sketches(cells: Cells, scores: pd.DataFrame, limits: Array) -> list[Sketch | None]:
    z, age = scores["z"].to_numpy().reshape(cells.values.shape), cells.submodel.age
    ages = cells.covariates[AGE]
    reached = ages[np.isfinite(z).any(axis=1)]
    if not len(reached):
        return [None] * z.shape[1]
    first = min(max(ages[-1] - YEARS_EACH_WAY, age.minimum), reached.min())
    last = max(min(ages[-1] + YEARS_EACH_WAY, age.maximum), reached.max())
    held = {name: values[-1] for name, values in cells.covariates.items()}
    centiles = np.array([limits[0], 50, limits[1]])
    return sketches(cells.submodel, cells.measures, held, (first, last), centiles, (ages, z))


def _about(cells: Cells) -> str:
    submodel, facts = cells.submodel, [f"Age {cells.ages[-1]:.3g}"] * bool(cells.ages[-1] > -1)
    for name, column in cells.columns.items():
        header, variable = column.header, submodel.variables[name]
        typed = cells.dataset.carried.get(header)
        value = cells.dataset.numbers(column)[-1] if typed is None else typed.iloc[-1]
        if name == AGE or pd.isna(value):
            continue
        if name == SEX and isinstance(variable, Factor) and (cells.status[-1] == 0).any():
            value = SEX_WORDS.get(variable.levels[cells.covariates[SEX][-1]], str(value)).lower()
        facts.append(
            f"{name if name in (SEX, SITE) else header}"
            f" {number(value) if isinstance(value, float) else value}"
        )
    earlier = (
        f" Earlier visits: at age {listing((f'{age:.3g}' for age in cells.ages[:-1]), 20)}."
        * (len(cells.ages) > 1)
    )
    return f"{', '.join(facts)}.{earlier}"


def _findings(
    scored: pd.DataFrame, total: int, limits: Array, chance: Array, overall: float
) -> list[str]:
    if scored.empty:
        return ["No measure could be scored. The reasons are below."]
    under, over = scored["under"].sum(), scored["over"].sum()
    lines = [
        f"Of {counted(len(scored), 'measure')} scored, {under} {'is' if under == 1 else 'are'}"
        f" under centile {limits[0]:g}, and {over} over centile {limits[1]:g}. On average, a"
        f" healthy person has {chance[0]:.2g} under and {chance[1]:.2g} over."
    ]
    for level in (-3, 3, -2, 2):
        if len(graded := scored[scored["grade"] == level]):
            named = listing((f"{r.measure} (centile {r.place})" for r in graded.itertuples()), 8)
            lines.append(f"{GRADES[level].sign} {GRADES[level].words.capitalize()}: {named}.")
    if not np.isnan(overall):
        share = "over 99%" if overall > 99 else f"{overall:.0f}%"
        lines.append(f"Taken together, the measures are more unusual than in {share} of controls.")
    if total > len(scored):
        lines.append(f"{counted(total - len(scored), 'measure')} could not be scored.")
    return lines


def _cautions(parts: Sequence[Cells]) -> list[str]:
    lines = []
    for cells in parts:
        if not len(scored := cells.measures[cells.status[-1] == 0]):
            continue
        stretches = (each for k in scored for each in thin_stretches(cells.submodel, k))
        if any(first <= cells.ages[-1] <= last for first, last in stretches):
            lines.append(
                "The reference has few people of this age, so these results are less sure."
            )
        if caution := SCANNER.get(ADJUSTMENTS[cells.site_adjustment[-1]]):
            lines.append(caution)
    return list(dict.fromkeys(lines))


def centile_text(centile: float) -> str:
    if np.isnan(centile):
        return ""
    if not 0.1 <= centile <= 99.9:
        return "under 0.1" if centile < 0.1 else "over 99.9"
    return f"{centile:.{0 if 10 <= centile <= 90 else 1}f}"


def _place(low: float, high: float) -> str:
    """A centile, or all those that a tied value covers."""
    if not low < high:
        return centile_text(low)
    if high < 0.1 or low > 99.9:
        return centile_text(low)
    ends = ("0" if low < 0.1 else centile_text(low), "100" if high > 99.9 else centile_text(high))
    return " to ".join(dict.fromkeys(ends))


def _interval(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(centile_text, (low, high)))) or "not known"


def _regions(page: Page, latest: pd.DataFrame, scored: pd.DataFrame, limits: Array) -> None:
    page.heading("Regions")
    page.text(
        f"Low is under centile {limits[0]:g}, and high is over {limits[1]:g}. The norms are "
        "estimates, so each grade says how sure that is: possibly is over 5%, probably over 50%, "
        "and almost surely over 95%."
    )
    grades = [GRADES[row.grade] if row.status == "ok" else None for row in latest.itertuples()]
    tips = [
        f"{name}: {grade.words if grade else 'not scored'}"
        for name, grade in zip(latest["measure"], grades, strict=True)
    ]
    key = [(grade.colour, f"{grade.sign} {grade.words}") for grade in GRADES.values()]
    fills = [grade and grade.colour for grade in grades]
    add_brains(page, "", latest["measure"].tolist(), fills=fills, tips=tips, key=key)
    page.text(
        "The most unusual come first. Charts show the norms by age for someone like this person,"
        " with 95% bands. The large dot is this visit, and rings are earlier ones. Hatching marks"
        " ages with few people in the reference."
    )
    if scored["tied"].any():
        page.text(
            "A value that healthy people share, such as a zero or a top mark, covers a range of "
            "centiles. It is low or high only if all of that range is. Its z is that of the middle."
        )
    intervals = map(_interval, scored["centile_low"], scored["centile_high"])
    table = scored[["measure"]].assign(
        finding=[Cell(f"{GRADES[k].sign} {GRADES[k].words}", k) for k in scored["grade"]],
        value=[Cell(number(value, 4), value) for value in scored["value"]],
        z=scored["z"].round(2),
        centile=list(map(Cell, scored["place"], scored["centile"])),
        interval=np.where(scored["tied"], "shared value", list(intervals)),
        expected=[Cell(number(value, 4), value) for value in scored["expected"]],
        normal=[
            f"{number(low, 4)} to {number(high, 4)}"
            for low, high in zip(scored["normal_low"], scored["normal_high"], strict=True)
        ],
        **({"people": scored["people"]} if scored["people"].all() else {}),
    )
    cards = []
    for row, k, sketch in zip(table.itertuples(), scored["grade"], scored["sketch"], strict=True):
        text = f"{row.value.text}: centile {row.centile.text} ({row.interval})"
        cards.append({"title": row.measure, "grade": GRADES[k], "text": text, "sketch": sketch})
    page.add("cards", cards=cards[:MAX_CHARTS])
    page.heading("All scores")
    page.table(table.rename(columns={"interval": "95% interval", "normal": "normal range"}))
