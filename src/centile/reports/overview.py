"""Pages about a model, and about a cohort's scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from centile.analysis.findings import Assessment
from centile.analysis.ties import ZRange, chances, side_by_side
from centile.arrays import Array, centred, column_means
from centile.data.cells import Labels
from centile.data.group_labels import in_a_sentence, with_group_names
from centile.data.plain_names import plain_names, unit_of
from centile.data.selection import Column
from centile.data.sides import is_derived
from centile.errors import InputError, counted, listing
from centile.model.cells import Cells
from centile.model.curves import Grid, curves, settings
from centile.model.joint import KINDS
from centile.model.population import population_words
from centile.model.scoring import in_order, threshold_z
from centile.model.statuses import STATUSES
from centile.model.submodel import Submodel, credits_of, measure_order, select
from centile.model.summary import describe, summary_table
from centile.options import GroupLabels, Threshold
from centile.parallel import Workers
from centile.reports.brains import add_maps
from centile.reports.figures import EVERYONE, SEX_WORDS
from centile.reports.page import Page
from centile.reports.person import NO_SCORE
from centile.reports.scores import add_distributions, add_heat_map
from centile.reports.sketch import POINTS, sketches
from centile.terms.variables import SEX, Factor

MAX_GROUPS, MAX_PANELS = 8, 7
MAX_CHARTS = 400


def model_page(submodels: Sequence[Submodel], measures: Sequence[str] | str | None) -> Page:
    page = Page("Normative model")
    cards: list[dict[str, object]] = []
    page.add("plain", text=describe(submodels))
    names = plain_names(measure_order(submodels))
    for submodel, some in select(submodels, measures):
        some = some[submodel.usable[some]][: max(MAX_CHARTS - len(cards) // 2, 0)]
        cards += _cards(submodel, some, names) if len(some) else []
    if any(submodel.follows for submodel in submodels):
        places = {name: k for k, name in enumerate(names.values())}
        cards.sort(key=lambda card: places[str(card["title"])])
    page.heading("Centile charts")
    page.text(
        "By age, with 95% bands, for an average site and typical covariates. Hatching marks ages "
        "with few people in the reference."
    )
    page.add("cards", cards=cards)
    page.heading("Fits")
    fits = fits_table(submodels)
    if any(name != plain for name, plain in names.items()):
        fits.insert(1, "column", fits["measure"])
    page.table(fits)
    return page


def fits_table(submodels: Sequence[Submodel]) -> pd.DataFrame:
    fits = in_order(pd.concat(map(summary_table, submodels)), submodels)
    return fits[["measure", "status", "n", "sites", "edf", "description"]].copy()


def _cards(submodel: Submodel, some: Array, names: Mapping[str, str]) -> list[dict[str, object]]:
    """A chart for each measure and sex. The sexes share a scale."""
    sex, span = submodel.variables.get(SEX), (submodel.age.minimum, submodel.age.maximum)
    sexes = sex.levels if isinstance(sex, Factor) else ("all",)
    held, centiles = settings(submodel, None), np.array([2.5, 50, 97.5])
    table = curves(Grid(submodel, np.linspace(*span, POINTS), held, some), centiles, Workers())
    values = table.groupby("measure", sort=False)["value"].agg(["min", "max", "median"])
    ranges = values[["min", "max"]].to_numpy()
    drawn = [
        sketches(submodel, some, held | {SEX: k}, span, centiles, ranges=ranges)
        for k in range(len(sexes))
    ]
    cards: list[dict[str, object]] = []
    for (name, typical), *each in zip(values["median"].items(), *drawn, strict=True):
        for level, sketch in zip(sexes, each, strict=True):
            words = SEX_WORDS.get(level, f"Sex {level}"), unit_of(name, typical)
            text = ", in ".join(filter(None, words))
            cards.append({"title": names[name], "text": text, "sketch": sketch})
    return cards


def cohort_page(
    located: Sequence[Cells],
    ends: ZRange,
    group: Column | None,
    threshold: Threshold,
    assessment: Assessment,
    labels: GroupLabels | None = None,
) -> Page:
    dataset, z = located[0].dataset, ends.mean()
    measures = list(dataset.measures)
    header, groups = "", Labels(np.zeros(len(z), dtype=np.intp), [EVERYONE])
    if group:
        header, groups = group.header, dataset.labels(group)
    groups = with_group_names(groups, labels)
    if len(groups.names) > MAX_GROUPS:
        raise InputError(
            f"'{header}' has {len(groups.names):,} groups, and a report shows {MAX_GROUPS}."
        )
    low, high = threshold_z(threshold)
    beyond = ends.beyond(low, high)
    under, over = (np.where(np.isnan(z), np.nan, 100 * marks) for marks in beyond)
    expected = 100 * side_by_side(located, (chances(cells, low, high) for cells in located))
    found, judged = assessment.found, np.isfinite(z).sum(axis=1) > 0
    page, lines, regions = Page("Scores of a cohort"), [], []
    for k, name in enumerate(groups.names):
        members = groups.codes == k
        shares = [column_means(marks[members].ravel()) for marks in (under, over, *expected)]
        lines.append(
            f"{name} ({counted(int(members.sum()), 'scan')}): {shares[0]:.1f}% of scores are under"
            f" a z of {low:.2f}, and {shares[1]:.1f}% over {high:.2f}. Chance gives"
            f" {shares[2]:.1f}% and {shares[3]:.1f}%. Findings, which about 5% of healthy people"
            f" have, are in {found[members].sum():,} of the {judged[members].sum():,} scored."
        )
        table = {
            "n": np.isfinite(z[members]).sum(axis=0),
            "mean_z": column_means(z[members]),
            "percent_low": column_means(under[members]),
            "percent_high": column_means(over[members]),
            "sd_z": np.sqrt(column_means(centred(z[members]) ** 2)),
        }
        regions.append(pd.DataFrame({"group": name, "measure": measures} | table))
    statuses = np.bincount(np.concatenate([cells.status.ravel() for cells in located]))
    lines += [
        f"{counted(count, 'value')} not scored, because {NO_SCORE[status]}."
        for status, count in zip(STATUSES[1:], statuses[1:], strict=False)
        if count
    ]
    page.add("list", items=list(filter(None, [*lines, population_words(located)])))
    page.heading("Distributions")
    shifts = np.nan_to_num([table["mean_z"].abs() for table in regions]).max(axis=0)
    shown = np.argsort(-shifts)[:MAX_PANELS].tolist()
    add_distributions(page, ends, groups, measures, shown)
    page.heading("People by regions")
    add_heat_map(page, ends, groups, measures, dataset.ids.tolist())
    page.heading("Regions")
    reach = float(np.ceil(2 * max(shifts.max(), 0.5)) / 2)
    for name, own in zip(groups.names, regions, strict=True):
        add_maps(
            page,
            f"Mean z of {in_a_sentence(name)}",
            measures,
            own["mean_z"].to_numpy(),
            (-reach, reach),
        )
    page.table(pd.concat(regions))
    page.heading("People")
    # An index or a sum repeats its two sides, so it is not counted with them.
    own = [k for k, name in enumerate(measures) if not is_derived(name)] or slice(None)
    lows, highs = (marks[:, own].sum(axis=1) for marks in beyond)
    people = {
        "id": dataset.ids,
        "group": groups.text(),
        "age": located[0].ages,
        "scored": np.isfinite(z[:, own]).sum(axis=1),
        "low": lows,
        "high": highs,
        "mean_z": column_means(z.T),
        "global_z": assessment.globals[:, 0],
        "overall_centile": assessment.overall_centile,
        "findings": _findings(assessment),
    }
    ordered = pd.DataFrame(people).iloc[np.lexsort((-lows, ~found))]
    page.table(ordered.dropna(axis=1, how="all"))
    page.credit(credits_of(cells.submodel for cells in located))
    return page


def _findings(assessment: Assessment) -> list[str]:
    wholes = (f"{kind.capitalize()} overall" for kind in ("everything", *KINDS))
    names = np.array([*wholes, *plain_names(assessment.names).values()])
    marks = np.hstack([assessment.by_global & assessment.distinct_globals, assessment.regions])
    return [listing(names[row], 3, separator="; ") for row in marks]
