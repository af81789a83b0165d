"""An evaluation's report, with Figures 2 to 5 of Young et al.'s supplement."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from centile.analysis.evaluation.evaluate import Evaluation
from centile.analysis.evaluation.metrics import FITS
from centile.arrays import Array
from centile.data.cells import Labels
from centile.data.plain_names import plain_name, unit_of, with_unit
from centile.options import Evaluate
from centile.reports.chart import draw_small_charts
from centile.reports.figures import (
    COLOURS,
    GUIDE,
    MAIN_COLOUR,
    MARKERS,
    Axes,
    Figure,
    as_text,
    band,
    bell,
    box_panels,
    boxes,
    group_styles,
    panels,
    sex_title,
)
from centile.reports.page import Page, Paged
from centile.terms.variables import AGE, SEX, SITE

MAX_CHARTS = 12
COLUMNS = "measure verdict n mae explained_variance msll tail_error z_sd z_skewness z_kurtosis"
MAX_POINTS = 3_000
AGE_BANDS = 4
MAX_SITES = 60


class EvaluationReport(Evaluation, Paged):
    FILES = Evaluate.files_in_output

    def page(self) -> Page:
        page, sample = Page("Does the model fit?"), self.sample
        page.text(" ".join(self.findings))
        page.heading("All measures")
        page.text(
            "Every score is of someone that its model had not seen. A right model's calibration "
            "lies on the dashed line. With several measures, the band holds 90% of them."
        )
        overall = self.calibration.query("by == 'all'")
        page.figure(draw_overview(overall, self.metrics), "Calibration and moments of z")
        ordered = self.metrics.sort_values("p", kind="stable")
        table = ordered[COLUMNS.split()]
        typical = pd.DataFrame(sample.values, columns=sample.measures).median()
        if any(units := [unit_of(name, typical[name]) for name in table["measure"]]):
            table.insert(table.columns.get_loc("mae") + 1, "unit", units)
        page.table(table)
        page.heading("By site, sex and age")
        page.text("Each number is the mean over measures.")
        groups = self.by_group.query("n > 0").groupby(["by", "level"], sort=False)
        page.table(groups[["n", "z_mean", "z_sd", "tail_error", "msll"]].mean().reset_index())

        judged = ordered.loc[ordered["n"] > 2, "measure"].tolist()
        usual = dict.fromkeys(judged[:1] + judged[len(judged) // 2 :][:1])
        shown = [name for name in self.show or usual if name in judged]
        for name in shown:
            k = sample.measures.index(name)
            rows = np.flatnonzero(~np.isnan(self.z[:, k]))
            z, factors = self.z[rows, k], sample.factors
            subgroups = {by: factor.take(rows) for by, factor in factors.items()}
            numbers = {AGE: sample.dataset.ages[rows]}
            if (icv := sample.shown.head_size) and icv.header != name and icv.kind == "number":
                sizes = sample.dataset.numbers(icv)[rows]
                label = with_unit(plain_name(icv.header), icv.header, pd.Series(sizes).median())
                numbers[label] = sizes
            page.heading(plain_name(name))
            page.text(self.metrics.loc[k, "verdict"])
            calibration = overall[overall["measure"] == name]
            values, label = sample.values[rows, k], with_unit("value", name, typical[name])
            figure = draw_against(z, values, label, numbers, subgroups.get(SEX), calibration)
            page.figure(figure, "Calibration, and z against age and head size")
            page.figure(draw_worms(z, sample.dataset.ages[rows]), "QQ and worm plots by age")
            if SITE in subgroups and (subgroups[SITE].codes >= 0).any():
                page.figure(draw_by_site(z, subgroups[SITE]), "z by site")

        if judged and (drawn := self.charts(list(dict.fromkeys(shown + judged))[:MAX_CHARTS])):
            page.heading("Centile charts")
            page.text(
                "Centiles 5, 25, 50, 75 and 95. People are moved to the average site, at their z."
            )
            page.figure(draw_small_charts(drawn), "Centile charts")
        stability_section(page, self.stability.assign(model=""))
        gross_section(page, self.left_out)
        page.credit(self.credits)
        return page


def stability_section(page: Page, table: pd.DataFrame) -> None:
    if table.empty:
        return
    page.heading("Stability across visits")
    page.text(
        f"Between the first two visits of {table['people'].max():,} people, for each measure."
    )
    table = table.assign(ratio=table["mae_2"] / table["mae_1"])
    titles = {
        "z_icc": "ICC of z",
        "error_correlation": "correlation of errors",
        "ratio": "MAE, second over first",
    }
    page.figure(box_panels(table, "model", titles), "Agreement between visits")


def gross_section(page: Page, table: pd.DataFrame) -> None:
    if len(table):
        page.heading("Left out as gross errors")
        page.text("These are over 5 SDs from what the rest lead one to expect. Look at the scans.")
        table = table.rename(columns={"column": "measure"})
        page.table(table.assign(reason=table["reason"].str.replace("_", " ")))


def draw_calibration(axes: Axes, table: pd.DataFrame, title: str) -> None:
    """On probit axes, which give the outer centiles room. Several measures make a band."""
    ticks = np.array([1, 5, 25, 50, 75, 95, 99])

    def probit(percent: Array) -> Array:
        return ndtri(np.clip(percent, 0.1, 99.9) / 100)

    if table["measure"].nunique() > 1:
        shares = table.groupby("centile")["share"]
        table = shares.quantile([0.05, 0.5, 0.95]).unstack()
        table = table.set_axis(["low", "share", "high"], axis=1).reset_index()
    x = probit(table["centile"])
    axes.axline((0, 0), slope=1, **GUIDE)
    band(axes, x, probit(table["low"]), probit(table["high"]))
    axes.plot(x, probit(table["share"]), "o-", color=MAIN_COLOUR, markersize=3)
    axes.set_xticks(probit(ticks), map(str, ticks))
    axes.set_yticks(probit(ticks), map(str, ticks))
    axes.set(xlabel="nominal centile", ylabel="% of people under it", title=as_text(title, 36))


def draw_overview(calibration: pd.DataFrame, metrics: pd.DataFrame) -> Figure:
    figure, (row,) = panels(1, 3, height=3)
    draw_calibration(row[0], calibration, "Calibration")
    pairs = (("z_mean", "z_sd", (0, 1)), ("z_skewness", "z_kurtosis", (0, 0)))
    for axes, (x, y, ideal) in zip(row[1:], pairs, strict=True):
        for k, label in enumerate(("no fault", "misfit")):
            some = metrics[metrics["flagged"] == bool(k)]
            axes.scatter(
                some[x], some[y], s=14, c=COLOURS[k], marker=MARKERS[k], alpha=0.7, label=label
            )
        axes.axvline(ideal[0], **GUIDE)
        axes.axhline(ideal[1], **GUIDE)
        axes.set(
            xlabel=f"{x[2:]} of z", ylabel=f"{y[2:].replace('sd', 'SD')} of z", title="Measures"
        )
    row[-1].legend(fontsize=8)
    return figure


def draw_worms(z: Array, ages: Array) -> Figure:
    """QQ plots above, and below the same with the diagonal taken out."""
    bands = np.array_split(np.argsort(ages), int(np.clip(len(z) // 25, 1, AGE_BANDS)))
    figure, grid = panels(2, len(bands), width=2.6, height=2.3, sharex=True, sharey="row")
    for (qq, worm), rows in zip(grid.T, bands, strict=True):
        p = (np.arange(len(rows)) + 0.5) / len(rows)
        expected, found = ndtri(p), np.sort(z[rows])
        reach = 1.96 * np.sqrt(p * (1 - p) / len(rows)) / bell(expected)
        for axes, line in ((qq, expected), (worm, 0 * expected)):
            axes.fill_between(expected, line - reach, line + reach, color="#dddddd", lw=0)
            axes.plot(expected, line, **GUIDE)
            axes.plot(expected, found - expected + line, ".", color=MAIN_COLOUR, markersize=3)
        qq.set_title(f"Ages {ages[rows[0]]:.3g} to {ages[rows[-1]]:.3g}", fontsize=10)
        worm.set_xlabel("expected z")
    grid[0, 0].set_ylabel("z")
    grid[1, 0].set_ylabel("z minus expected")
    return figure


def draw_against(
    z: Array,
    values: Array,
    label: str,
    numbers: Mapping[str, Array],
    sex: Labels | None,
    calibration: pd.DataFrame,
) -> Figure:
    figure, grid = panels(2, 3, height=2.6)
    draw_calibration(grid[0, 0], calibration, "Calibration")
    grid[0, 1].hist(values, _bins(values), color=COLOURS[0])
    grid[0, 1].set(xlabel=label, ylabel="people", title="Raw values")
    grid[0, 2].hist(z, 30, density=True, color=MAIN_COLOUR)
    across = np.linspace(-4, 4, 100)
    grid[0, 2].plot(across, bell(across), color="black", lw=1)
    grid[0, 2].set(xlabel="z", ylabel="density", title="Scores, and the standard normal")
    codes, names = sex or Labels(np.zeros(len(z)), ["all"])
    shown = {**numbers, label: values}
    styles = group_styles(names)
    for axes, (name, x) in zip(grid[1], shown.items(), strict=False):
        for k, level in enumerate(names[: len(COLOURS) - 1]):
            rows = np.flatnonzero((codes == k) & ~np.isnan(x))
            rows = rows[np.argsort(x[rows])]
            few = rows[:: len(rows) // MAX_POINTS + 1]
            look = {key: styles[level][key] for key in ("color", "marker")}
            axes.scatter(x[few], z[few], s=7, alpha=0.4, lw=0, **look)
            if name != label and len(rows):
                runs = np.array_split(rows, int(np.clip(len(rows) // 40, 1, 12)))
                means = np.array([(x[run].mean(), z[run].mean()) for run in runs]).T
                axes.plot(*means, ms=4, mec="black", mew=0.5, label=sex_title(level), **look)
        _guides(axes)
        axes.set(xlabel=as_text(name, 36), ylabel="z")
    grid[1, 0].legend(
        fontsize=8, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False
    )
    for axes in grid[1, len(shown) :]:
        axes.set_visible(False)
    return figure


def _bins(values: Array) -> Array:
    """Each holds equally many of a short scale's steps, or else some bars would be double."""
    distinct = np.unique(values)
    if not 1 < len(distinct) < len(values) / 2:
        return np.histogram_bin_edges(values, 30)
    step = np.diff(distinct).min()
    width = step * np.ceil(np.ptp(distinct) / step / 30)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def draw_by_site(z: Array, site: Labels) -> Figure:
    """The largest sites, if there are very many."""
    counts = site.counts()
    shown = np.sort(np.argsort(-counts)[: min(MAX_SITES, np.count_nonzero(counts))])
    figure, ((axes,),) = panels(1, 1, width=max(4, min(10, 0.4 * len(shown))), height=3.2)
    boxes(axes, {f"{site.names[k]} ({counts[k]:,})": z[site.codes == k] for k in shown})
    _guides(axes)
    axes.set_ylabel("z")
    return figure


def _guides(axes: Axes) -> None:
    for level in (-1.96, 0, 1.96):
        axes.axhline(level, color="black", lw=0.7, ls="--" if level else "-", zorder=0)


def were_judged(metrics: pd.DataFrame) -> pd.Series:
    """A measure that was not fitted, or has too few scores, neither fits nor misfits."""
    return metrics["flagged"] | (metrics["verdict"] == FITS)
