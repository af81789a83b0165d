"""Pictures of a cohort."""

from pathlib import Path

import numpy as np
import pandas as pd

from centile.analysis.evaluation.check import Check
from centile.arrays import Array
from centile.io.writing import write
from centile.options import CheckTable, PathLike
from centile.reports.figures import (
    MAIN_COLOUR,
    Figure,
    as_text,
    group_styles,
    line_style,
    new_figure,
    open_frame,
    save_for_print,
    sex_title,
)
from centile.reports.notebook import as_html
from centile.reports.page import Presented

MAX_SITES = 40


class CheckReport(Check, Presented):
    FILES = CheckTable.files_in_output

    def figures(self) -> dict[str, Figure]:
        """Age by sex and by site, and a t-SNE map of the measures, where the data allow."""
        found = self.site_map()
        return self._ages() | ({"site-map": draw_site_map(*found)} if found else {})

    def _ages(self) -> dict[str, Figure]:
        return {"ages": draw_ages(self.people)} if self.people["age"].notna().any() else {}

    def _repr_html_(self) -> str:
        # The map of sites takes too long to draw unasked.
        tables = {Path(name).stem: table for name, table in self.tables().items()}
        return as_html(repr(self), figures=self._ages(), tables=tables)

    def save(self, folder: PathLike, figures: str | None = None) -> None:
        for name, table in self.tables().items():
            write(table, Path(folder, name))
        for name, figure in self.figures().items():
            save_for_print(figure, Path(folder, f"{name}.{figures or 'png'}"))


def _largest(sites: pd.Series) -> pd.Series:
    counts = sites.value_counts()
    if len(counts) <= MAX_SITES:
        return sites
    named = counts.index[: MAX_SITES - 1]
    return sites.where(sites.isin(named), f"{len(counts) - len(named)} smaller sites")


def draw_ages(people: pd.DataFrame) -> Figure:
    people = people.dropna(subset="age")
    by_site = sorted(people["age"].groupby(_largest(people["site"])), key=lambda s: s[1].median())
    height = 0.6 + 0.19 * len(by_site)
    figure = new_figure(8, 3.2 + height)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.6, height])
    edges = np.histogram_bin_edges(people["age"], 40)
    styles = group_styles(people["sex"].dropna().unique())
    for sex, of_sex in people.groupby("sex"):
        colour, dashes = styles[sex]["color"], styles[sex]["linestyle"]
        counts, name = np.histogram(of_sex["age"], edges)[0], f"{sex_title(sex)} ({len(of_sex):,})"
        top.stairs(counts, edges, color=colour, linestyle=dashes, lw=1.6, label=name)
    top.set(ylabel="people", title="Age by sex and by site")
    top.legend(frameon=False)
    for k, (_, ages) in enumerate(by_site):
        lowest, lower, median, upper, highest = ages.quantile([0, 0.25, 0.5, 0.75, 1])
        bottom.plot([lowest, highest], [k, k], color=MAIN_COLOUR, lw=1)
        bottom.plot([lower, upper], [k, k], color=MAIN_COLOUR, lw=5, solid_capstyle="butt")
        bottom.plot(median, k, "o", color="white", markeredgecolor=MAIN_COLOUR, markersize=5)
    names = [as_text(f"{str(site)[:30]} ({len(ages):,})") for site, ages in by_site]
    bottom.set_yticks(range(len(names)), names, fontsize=8)
    bottom.set(xlabel="age (range, quartiles and median)", ylim=(-0.7, len(names) - 0.3))
    for axes in (top, bottom):
        open_frame(axes)
    return figure


def draw_site_map(points: Array, sites: pd.Series) -> Figure:
    figure, sites = new_figure(9, 6.5), _largest(sites)
    axes, names = figure.subplots(), sites.value_counts().index
    for k, name in enumerate(names):
        (x, y), style = points[sites == name].T, line_style(k)
        axes.scatter(x, y, s=16, c=style["color"], marker=style["marker"], linewidths=0)
    axes.set(xticks=[], yticks=[], title="t-SNE map of the measures, by site")
    axes.set_xlabel(
        "People with similar measures lie together. Clusters of one site suggest a site effect."
    )
    labels = [as_text(str(name)[:30]) for name in names]
    figure.legend(axes.collections, labels, loc="outside right center", fontsize=7, frameon=False)
    return figure
