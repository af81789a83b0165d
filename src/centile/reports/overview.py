"""Pages about a model, and about a cohort's scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from centile.arrays import Array, centred, column_means
from centile.data.cells import Labels
from centile.data.selection import Column
from centile.errors import InputError, counted
from centile.model.cells import Cells
from centile.model.curves import settings
from centile.model.scoring import threshold_z
from centile.model.statuses import STATUSES
from centile.model.submodel import Submodel, select
from centile.model.summary import describe, summary_table
from centile.options import Threshold
from centile.reports.figures import SEX_WORDS
from centile.reports.page import Page
from centile.reports.person import MAX_CHARTS, NO_SCORE
from centile.reports.scores import add_maps, draw_distributions, draw_heat_map
from centile.reports.sketch import sketches
from centile.terms.variables import SEX, Factor

MAX_GROUPS, MAX_PANELS = 8, 7


def model_page(submodels: Sequence[Submodel], measures: Sequence[str] | str | None) -> Page:
    page = Page("Normative model")
    cards: list[dict[str, object]] = []
    page.add("plain", text="\n\n".join(map(describe, submodels)))
    for submodel, some in select(submodels, measures):
        some = some[submodel.usable[some]][: MAX_CHARTS - len(cards) // 2]
        sex, span = submodel.variables.get(SEX), (submodel.age.minimum, submodel.age.maximum)
        sexes = sex.levels if isinstance(sex, Factor) and len(some) else ("all",) * bool(len(some))
        held, centiles = settings(submodel, None), np.array([2.5, 50, 97.5])
        drawn = [
            sketches(submodel, some, held | {SEX: k}, span, centiles) for k in range(len(sexes))
        ]
        for k, each in zip(some, zip(*drawn, strict=True), strict=True):
            for level, sketch in zip(sexes, each, strict=True):
                text = SEX_WORDS.get(level, f"Sex {level}")
                cards.append({"title": submodel.measures[k], "text": text, "sketch": sketch})
    page.heading("Centile charts")
    page.text(
        "By age, with 95% bands, for an average site and typical covariates. Hatching marks ages "
        "with few people in the reference."
    )
    page.add("cards", cards=cards)
    page.heading("Fits")
    page.table(
        pd.concat(map(summary_table, submodels))[
            ["measure", "status", "n", "sites", "edf", "description"]
        ]
    )
    return page


def cohort_page(
    located: Sequence[Cells], z: Array, group: Column | None, threshold: Threshold, overall: Array
) -> Page:
    dataset, measures = located[0].dataset, [name for cells in located for name in cells.names]
    header, groups = "", Labels(np.zeros(len(z), dtype=np.intp), ["everyone"])
    if group:
        header, groups = group.header, dataset.labels(group)
    if len(groups.names) > MAX_GROUPS:
        raise InputError(
            f"'{header}' has {len(groups.names):,} groups, and a report shows {MAX_GROUPS}."
        )
    low, high = threshold_z(threshold)
    under, over = (np.where(np.isnan(z), np.nan, 100 * marks) for marks in (z < low, z > high))
    page, lines, regions = Page("Scores of a cohort"), [], []
    for k, name in enumerate(groups.names):
        members = groups.codes == k
        shares = [column_means(marks[members].ravel()) for marks in (under, over)]
        lines.append(
            f"{name} ({counted(int(members.sum()), 'scan')}): {shares[0]:.1f}% of scores are under"
            f" a z of {low:.2f}, and {shares[1]:.1f}% over {high:.2f}. Chance gives"
            f" {100 * ndtr(low):.1f}% and {100 * ndtr(-high):.1f}%."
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
    page.add("list", items=lines)
    page.heading("Distributions")
    shifts = np.nan_to_num([table["mean_z"].abs() for table in regions]).max(axis=0)
    shown = np.argsort(-shifts)[:MAX_PANELS].tolist()
    page.figure(draw_distributions(z, groups, measures, shown), "z by group")
    page.heading("People by regions")
    page.figure(draw_heat_map(z, groups, measures, dataset.ids.tolist()), "A heat map of z")
    page.heading("Regions")
    reach = float(np.ceil(2 * max(shifts.max(), 0.5)) / 2)
    for name, found in zip(groups.names, regions, strict=True):
        add_maps(page, f"Mean z of {name}", measures, found["mean_z"].to_numpy(), (-reach, reach))
    page.table(pd.concat(regions))
    page.heading("People")
    people = {
        "id": dataset.ids,
        "group": groups.text(),
        "age": located[0].ages,
        "scored": np.isfinite(z).sum(axis=1),
        "low": np.sum(z < low, axis=1),
        "high": np.sum(z > high, axis=1),
        "mean_z": column_means(z.T),
        "overall_centile": overall,
    }
    ordered = pd.DataFrame(people).sort_values("low", ascending=False, kind="stable")
    page.table(ordered.dropna(axis=1, how="all"))
    return page
