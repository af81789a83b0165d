"""The report of a comparison of groups, with Young et al.'s Table 2 and Figures 6 and 7."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.analysis.clinical.groups import GroupComparison
from centile.analysis.clinical.score_set import SCORES
from centile.data.group_labels import in_a_sentence
from centile.data.plain_names import pair_name, plain_name, plain_names, unit_of
from centile.options import CompareGroups
from centile.reports.brains import add_maps
from centile.reports.figures import (
    GUIDE,
    Figure,
    as_text,
    box_panels,
    group_styles,
    name_rows,
    panels,
)
from centile.reports.page import Page, Paged
from centile.reports.scores import add_distributions, add_heat_map

MAX_MEASURES, MAX_GROUPS, MAX_PANELS = 30, 6, 7
WORDS = {"infranormal": "infranormal", "supranormal": "supranormal"}
CHANGE_WORDS = {"infranormal": "unusually falling", "supranormal": "unusually rising"}


class GroupsReport(GroupComparison, Paged):
    FILES = CompareGroups.files_in_output

    def page(self) -> Page:
        scores, names, change = self.scores, self.groups.names, self.of_change
        page = Page(f"How do the groups differ{' in their change' * change}?")
        z, value, words = scores.score, SCORES[scores.score], CHANGE_WORDS if change else WORDS
        page.add("list", items=self.findings(plain_name) + self.warnings)
        page.heading("Unusual change" if change else "Extreme deviations (Young et al., Table 2)")
        low, high = self.limits
        page.text(
            f"A {value} is infranormal under a {z} of {low:.2f}, and supranormal over {high:.2f}. "
            + "Those are a fall and a rise against the course of healthy people. " * change
            + "With many regions, most healthy people have some. Chance is what normal scores with "
            "the controls' correlations would give. The p-values test the ranks of the counts. "
            "Every test on this page compares people who are alike in site, age and sex. Where the "
            "data cannot support a test, it has no p-value, and its status says why."
        )
        page.table(self.summary.drop(columns=list(self.summary.filter(like="all_groups"))))
        people = pd.concat(self.people[self.people["group"] == name] for name in names)
        counts = {kind: f"{word} regions" for kind, word in words.items()}
        boxes = box_panels(
            people, "group", counts | {"overall_centile": "overall centile"}, coloured=True
        )
        page.figure(boxes, f"{'Changes' if change else 'Deviations'} for each person, by group")

        page.heading(f"Shifts in {z}")
        page.text(
            f"The shift is each group's mean {z} minus the controls'. The adjusted shift allows for"
            " site, age and sex, and the 95% interval and p are its own. q is by"
            " Benjamini-Hochberg."
        )
        strongest = self.shifts.sort_values("p")["measure"].unique()
        if self.shifts["p"].notna().any():
            page.figure(
                _forest(self.shifts, strongest[:MAX_MEASURES], names), "The clearest shifts"
            )
        reach = float(np.ceil(10 * np.nanmax(np.abs([0.1, *self.shifts["adjusted_shift"]]))) / 10)
        for name in names[1:MAX_GROUPS]:
            of_group = self.shifts.loc[self.shifts["group"] == name, "adjusted_shift"].to_numpy()
            if np.isfinite(of_group).any():
                add_maps(
                    page,
                    f"Shift of {in_a_sentence(name)}",
                    scores.measures,
                    of_group,
                    (-reach, reach),
                )
        page.table(self.shifts.sort_values("p"))
        page.heading("Distributions (Young et al., Figure 6)")
        shown = [scores.measures.index(name) for name in strongest[:MAX_PANELS]]
        add_distributions(page, scores.ends, self.groups, scores.measures, shown)
        add_heat_map(page, scores.ends, self.groups, scores.measures, scores.dataset.ids.tolist())

        page.heading("The percent of each group that is extreme")
        page.text("The p-values are exact tests against controls of the same sites and like ages.")
        top = float(5 * np.ceil(np.nanmax([5, *self.extremes.filter(like="percent").max()]) / 5))
        for name in names[:MAX_GROUPS]:
            of_group = self.extremes[self.extremes["group"] == name]
            for kind, word in words.items():
                percents = of_group[f"percent_{kind}"].to_numpy()
                add_maps(
                    page, f"% {word} in {in_a_sentence(name)}", scores.measures, percents, (0, top)
                )
        page.table(self.extremes.sort_values("p_infranormal"))
        if len(self.lobes):
            page.heading("The percent with an extreme region in each lobe")
            page.table(self.lobes.sort_values("p_infranormal"))
        page.heading("Do two people share their extreme regions?")
        page.text(
            "Take any two people of a group who each have an extreme region. The table gives the "
            "percent of such pairs who have one in common, and their mean Jaccard index: the "
            "places where both are extreme, over those where either is. The controls' figures are "
            "beside them."
        )
        page.table(self.overlap[self.overlap["group"] != names[0]])
        if len(self.sides):
            page.heading("Left against right (Young et al., Figure 7)")
            page.text("Each test asks whether a group leans to one side more than the controls do.")
            page.figure(_sides(self.sides), "People who are extreme on one side only")
            pairs = self.sides.assign(measure=self.sides["measure"].map(pair_name))
            page.table(pairs.sort_values("p"))
        if len(self.correlations):
            page.heading("Correlations with clinical scores")
            page.text(
                "The adjusted r allows for site, age and sex. The interval and p are its own."
            )
            page.table(self.correlations.sort_values("p"))
        if len(self.ancova):
            page.heading("The conventional comparison")
            page.text(
                f"ANCOVA of the {value}s after ComBat, learnt on the controls, with a mean for "
                "each site and a curve in age. Differences are in "
                f"the measure's units{' a year' * (value == 'slope')}, and p is by Dunnett's test."
            )
            ancova = self.ancova.sort_values("p")
            typical = pd.DataFrame(scores.dataset.block(), columns=scores.measures).median()
            units = [unit_of(name, typical[name]) for name in ancova["measure"]]
            if any(units):
                ancova.insert(ancova.columns.get_loc("difference") + 1, "unit", units)
            page.table(ancova)
        page.heading("People")
        page.text("The overall centile says how unusual all of a person's scores are together.")
        page.table(self.people.sort_values("overall_centile", ascending=False))
        return page


def _forest(shifts: pd.DataFrame, measures: np.ndarray, names: Sequence[str]) -> Figure:
    styles = group_styles(names)
    groups = list(shifts.groupby("group", sort=False))[:MAX_GROUPS]
    size = max(7 / max(len(groups), 2), 1.9), 0.8 + 0.2 * len(measures)
    figure, (row,) = panels(1, len(groups), *size, extra_width=1.2, sharex=True, sharey=True)
    for axes, (name, of_group) in zip(row, groups, strict=True):
        of_group, places = of_group.set_index("measure").loc[measures], np.arange(len(measures))
        colour = styles[name]["color"]
        axes.hlines(places, of_group["low"], of_group["high"], color=colour, lw=1)
        fills = np.where(of_group["q"] < 0.05, colour, "white")
        axes.scatter(of_group["adjusted_shift"], places, s=22, c=fills, edgecolors=colour, zorder=3)
        axes.axvline(0, **GUIDE)
        name_rows(axes, plain_names(measures).values())
        axes.set(title=as_text(name, 18), xlabel="adjusted shift; filled if q < 0.05")
    return figure


def _sides(sides: pd.DataFrame) -> Figure:
    totals = sides.groupby("group", sort=False).sum(numeric_only=True)
    figure, (row,) = panels(1, 2, 4.5, 1 + 0.4 * len(totals), sharex=True, sharey=True)
    styles = group_styles(totals.index)
    colours = [styles[name]["color"] for name in totals.index]
    for axes, kind in zip(row, ("infranormal", "supranormal"), strict=True):
        for k, side in enumerate(("left", "right")):
            share = 100 * totals[f"{side}_only_{kind}"] / totals["n"]
            places = np.arange(len(totals)) + 0.4 * k - 0.2
            bars = axes.barh(places, share, 0.38, color=colours, alpha=1 - k / 2)
            axes.bar_label(bars, [side] * len(bars), padding=3, fontsize=8)
        axes.margins(x=0.12)
        name_rows(axes, totals.index)
        axes.set_xlabel(f"% of pairs {kind} on this side only")
    return figure
