"""A comparison's report, with the figures of Ge et al.'s appendix."""

import numpy as np
import pandas as pd

from centile.analysis.evaluation.compare import Comparison
from centile.analysis.evaluation.sensitivity import LEVEL, distance_from_end
from centile.arrays import correlation
from centile.data.plain_names import plain_name
from centile.data.regions import region
from centile.options import Compare
from centile.reports.evaluation import draw_calibration, gross_section, stability_section
from centile.reports.figures import (
    GUIDE,
    MAIN_COLOUR,
    Figure,
    as_text,
    box_panels,
    group_styles,
    legend,
    line_style,
    name_rows,
    panels,
    row_panels,
    sex_title,
    share_scales,
    wrapped_panels,
)
from centile.reports.page import Page, Paged

MAX_MODELS, MAX_PANELS, MAX_LINES = 40, 9, 150
ERRORS = {
    "relative_mae": "MAE, % over the best model's",
    "relative_rmse": "RMSE, % over the best model's",
    "explained_variance": "explained variance",
}
SHAPES = {
    "z_skewness": "skewness of z",
    "z_kurtosis": "excess kurtosis of z",
    "tail_error": "error of outer centiles, points",
}
RANKING = """rank model failed shortfall log_density log_density_diff log_density_low
    log_density_high tail_error mae_percent_diff mae_percent_low mae_percent_high"""


class ComparisonReport(Comparison, Paged):
    FILES = Compare.files_in_output

    def page(self) -> Page:
        page, ranking = Page("Which model?"), self.ranking
        order = ranking["model"].head(MAX_MODELS).tolist()
        metrics, by_group = self.ranked(self.metrics), self.ranked(self.by_group)
        table = _relative(metrics, ["measure"], order)
        page.text(f"{self.headline} First is {order[0]}.")
        page.text(
            "Differences are from the first, with 95% intervals. Higher log density is better. "
            "Tail error is how far the share beyond an outer centile is from the nominal one, in "
            "points. Models are in order of how many measures they failed on, and then of their "
            "shortfall."
        )
        page.table(ranking[RANKING.split()].join(self.levels))
        for name, why in self.refusals.items():
            page.text(f"{name} failed: {why}")
        if len(order) > 1:
            page.figure(_differences(ranking.head(MAX_MODELS)), "Paired differences")

        page.heading("Errors over all measures (Ge et al., Figures S4, S5, S10 and S11)")
        page.figure(box_panels(table, "model", ERRORS, 0), "Errors by model")
        by_sex = {
            sex: box_panels(_relative(of_sex, ["measure"], order), "model", ERRORS, 0)
            for sex, of_sex in by_group.query("by == 'sex'").groupby("level")
        }
        share_scales(by_sex.values())
        for sex, figure in by_sex.items():
            figure.suptitle(sex_title(sex))
            page.figure(figure, f"Errors by model for sex {sex}")
        page.heading("Example measures (Ge et al., Figures S3, S6 and S9)")
        page.figure(_examples(table), "Errors of example measures")
        page.heading("The shape of z, which MAE cannot see (Ge et al., Figures S14 and S15)")
        page.figure(box_panels(table, "model", SHAPES, 0), "Shape of z by model")
        page.figure(_calibrations(self.ranked(self.calibration), order), "Calibration by model")
        for column, title in (
            ("covariates", "Covariate sets (Ge et al., Figures S2, S7 and S8)"),
            ("site_handling", "Site handling (Ge et al., Figure S18)"),
        ):
            if ranking[column].nunique() > 1:
                page.heading(title)
                page.figure(_by_choice(_relative(metrics, ["measure"]), column), title)
        if len(self.learning):
            page.heading("Sample size (Ge et al., Figure S12)")
            page.text(
                "Thin lines are the first model's measures. Thick lines are each model's mean."
            )
            page.figure(
                _learning(distance_from_end(self.ranked(self.learning)), order), "Learning curves"
            )
            if len(failed := self.learning.query("status not in ['ok', 'needs_auto']")):
                page.text("These fits failed, and are left out of the curves and their means.")
                counts = failed.groupby(["model", "size", "status"], sort=False).size()
                page.table(counts.reset_index(name="measures"))
        page.heading("Age bins (Ge et al., Figure S13)")
        _age_bins(page, self, order[0])
        stability_section(page, self.ranked(self.stability))
        page.heading("Training times")
        page.text("CPU time to fit all measures on one fold, with its SD over the folds.")
        page.table(self.times.drop(columns=["method", "covariates", "site_handling"]))
        if len(failed := self.metrics.query("status not in ['ok', 'needs_auto']")):
            page.heading("Failures")
            page.table(failed[["model", "measure", "status"]])
        gross_section(page, self.left_out)
        return page


def _relative(table: pd.DataFrame, keys: list[str], order: list[str] | None = None) -> pd.DataFrame:
    """Measures have different units, so errors are set against the lowest for each."""
    errors = table[["mae", "rmse"]]
    over = 100 * (errors / table.groupby(keys)[["mae", "rmse"]].transform("min") - 1)
    table = table.join(over.add_prefix("relative_"))
    return table if order is None else pd.concat(table[table["model"] == name] for name in order)


def _differences(ranking: pd.DataFrame) -> Figure:
    figure, row = row_panels(len(ranking), 2)
    labels = {
        "log_density": "log density, minus the first's",
        "mae_percent": "MAE, % over the first's",
    }
    for axes, (name, label) in zip(row, labels.items(), strict=True):
        places = np.arange(len(ranking))
        axes.hlines(places, ranking[f"{name}_low"], ranking[f"{name}_high"], color=MAIN_COLOUR)
        axes.plot(ranking[f"{name}_diff"], places, "o", color=MAIN_COLOUR, markersize=4)
        axes.axvline(0, **GUIDE)
        name_rows(axes, ranking["model"])
        axes.set_xlabel(label)
    return figure


def _examples(table: pd.DataFrame) -> Figure:
    """As in the paper, the left thalamus and medial orbitofrontal cortex, or else one of a kind."""
    names = table.dropna(subset="mae")["measure"].unique().tolist()

    def favoured(name: str) -> bool:
        known, usual = region(name), ("Thalamus", "medialorbitofrontal")
        return bool(known and known.side == "left" and known.structure in usual)

    names.sort(key=favoured, reverse=True)
    kinds = {(r := region(name)) and r.kind: name for name in reversed(names)}
    shown = list(dict.fromkeys([*kinds.values(), *names]))[:3]
    figure, row = row_panels(table["model"].nunique(), len(shown))
    for axes, name in zip(row, shown, strict=True):
        found = table[table["measure"] == name]
        for k, error in enumerate(("mae", "rmse")):
            style = line_style(k) | {"linestyle": "none", "markersize": 5}
            axes.plot(found[error], range(len(found)), label=error.upper(), **style)
        name_rows(axes, found["model"])
        axes.grid(axis="y", color="#eeeeee")
        axes.set_title(as_text(plain_name(name), 36), fontsize=9)
    legend(figure, row[0], "upper center", 2, 8)
    return figure


def _calibrations(table: pd.DataFrame, order: list[str]) -> Figure:
    shown = [name for name in order if (table["model"] == name).any()][:MAX_PANELS]
    figure, grid = wrapped_panels(len(shown), 3, 3, 2.4, sharey=True)
    for axes, name in zip(grid, shown, strict=True):
        draw_calibration(axes, table[table["model"] == name], name)
        axes.title.set_fontsize(9)
    return figure


def _by_choice(table: pd.DataFrame, column: str) -> Figure:
    choices = table[column].unique().tolist()
    figure, row = row_panels(len(choices) + 2)
    labels = dict(list(ERRORS.items())[:2]) | {"msll": "MSLL (lower is better)"}
    styles = group_styles(table["method"].unique())
    for axes, (name, label) in zip(row, labels.items(), strict=True):
        for method, of_method in table.groupby("method", sort=False):
            means = of_method.groupby(column)[name].mean().reindex(choices)
            axes.plot(means, range(len(choices)), label=method, **styles[method])
        name_rows(axes, choices)
        axes.set_xlabel(label)
    legend(figure, row[0], "upper center", 6, 8)
    return figure


def _learning(gaps: pd.DataFrame, order: list[str]) -> Figure:
    figure, (row,) = panels(1, 3, height=3.2)
    labels = {"mae": "MAE, % over its last", "rmse": "RMSE, % over its last"}
    labels["log_density"] = "log density, under its last"
    shown = [name for name in order if (gaps["model"] == name).any()][:MAX_PANELS]
    styles = group_styles(shown)
    for axes, (column, label) in zip(row, labels.items(), strict=True):
        for k, name in enumerate(shown):
            of_model = gaps[gaps["model"] == name]
            curves = of_model.pivot(index="size", columns="measure", values=column)
            if not k:
                axes.plot(
                    curves.iloc[:, :MAX_LINES], color=styles[name]["color"], lw=0.4, alpha=0.3
                )
            axes.plot(curves.mean(axis=1), label=as_text(name), **styles[name] | {"lw": 2})
        axes.set(xlabel="people", ylabel=label)
        # The smallest samples can be so far off that the rest would look flat.
        if axes.get_ylim()[1] > 10 * (linear := 10 * LEVEL.get(column, LEVEL["mae"])):
            axes.set_yscale("symlog", linthresh=linear)
            axes.yaxis.set_major_formatter("{x:g}")
    legend(figure, row[0], "upper center", 3, 8)
    return figure


def _age_bins(page: Page, result: Comparison, name: str) -> None:
    """Of one model: fitted in each bin if that was asked for, and else as fitted on all ages."""
    if len(result.age_bins):
        page.text(
            f"Errors of {name} when fitted within each bin, against those of the full sample."
        )
        bins = result.age_bins[result.age_bins["model"] == name]
        columns = ["training_mae", "mae", "rmse"]
    else:
        page.text(f"Errors of {name} in each bin, against those at all ages.")
        full = result.metrics[result.metrics["model"] == name].set_index("measure")[["mae", "rmse"]]
        bins = result.by_group.query("model == @name and by == 'age'")
        bins = bins.rename(columns={"level": "age"}).join(full.add_prefix("full_"), on="measure")
        columns = ["mae", "rmse"]
    if (bins := bins[bins["mae"] > 0]).empty:
        return
    ratios = {e: 100 * bins[e] / bins["full_" + e.removeprefix("training_")] for e in columns}
    names = {"training_mae": "training MAE", "mae": "MAE", "rmse": "RMSE"}
    labels = {error: f"{names[error]}, % of the full sample's" for error in columns}
    page.figure(box_panels(bins.assign(**ratios), "age", labels, 100), "Errors by age bin")
    groups = bins.groupby("age", sort=False)
    if bins["measure"].nunique() > 2:
        figure, grid = wrapped_panels(len(groups), 5, 2.1, 2.1)
        for axes, (age, in_bin) in zip(grid, groups, strict=True):
            axes.plot(in_bin["full_mae"], in_bin["mae"], ".", color=MAIN_COLOUR, markersize=3)
            axes.axline((in_bin["mae"].min(),) * 2, slope=1, **GUIDE)
            r = correlation(in_bin["mae"].to_numpy(), in_bin["full_mae"].to_numpy())
            axes.locator_params(nbins=3)
            axes.set_title(f"{age}: r = {r:.2f}", fontsize=9)
        figure.supxlabel("MAE in the full sample", fontsize=10)
        figure.supylabel("MAE in the bin", fontsize=10)
        page.figure(figure, "MAE in each bin against the full sample")
