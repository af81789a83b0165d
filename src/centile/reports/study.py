"""The report of a simulation study, with Bozek et al.'s Figures 2 to 6; and the figure of power."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.analysis.simulation.power import PowerAnswer
from centile.analysis.simulation.study import Study
from centile.analysis.simulation.trials import Trial
from centile.options import Simulate
from centile.reports.figures import (
    COLOURS,
    GUIDE,
    MAIN_COLOUR,
    Axes,
    Figure,
    as_text,
    band,
    group_styles,
    line_style,
    panels,
    plain_log_ticks,
)
from centile.reports.notebook import as_html
from centile.reports.page import Page, Paged, Presented
from centile.terms.variables import AGE

MAX_CURVES = 100
MAX_POINTS = 2_000
MAX_PANELS = 6
CENTILE_COLOURS = (COLOURS[7], COLOURS[2], COLOURS[1], COLOURS[3], COLOURS[4])
FEATURED = ("shash-mu-sigma", "auto")
SHOWN_COLUMNS = "truth design n method centile failed e2_mae e2_mae_se e2_bias e1_range95 coverage"


class StudyReport(Study, Paged):
    FILES = Simulate.files_in_output

    def page(self) -> Page:
        trials, overall, by_age = self.trials, self.overall, self.by_age
        page = Page("Simulation study")
        page.text(
            "Synthetic samples were drawn from known truths, and each was fitted by each method. "
            "E1 is a fitted curve's distance from the true one, in the measure's units. E2 is how "
            "far its true centile is from the nominal one, in percentage points. Every age counts "
            "equally, and failed fits are counted and left out."
        )
        means = by_age.groupby("truth")["true"].mean().abs()
        several = overall["design"].nunique() > 1
        table = overall.assign(
            percent=100 * overall["e1_range95"] / overall["truth"].map(means),
            line=overall["method"] + (", " + overall["design"] if several else ""),
        )
        page.heading("Variance: the 95% range of E1 (Bozek et al., Figure 2)")
        page.text(
            "This is what resampling can see. A method can be steady here and still be wrong."
        )
        page.figure(
            _against_size(table, "percent", "95% range of E1, % of the mean"), "E1 by sample size"
        )
        page.heading("Bias and variance together: the mean size of E2 (Bozek et al., Figure 3)")
        page.figure(_against_size(table, "e2_mae", "mean |E2|, points"), "E2 by sample size")

        methods = list(dict.fromkeys(trial.method for trial in trials))
        featured = next((name for name in FEATURED if name in methods), methods[0])
        rival = next(
            (name for name in ("shash-linear", *methods) if name in methods and name != featured),
            None,
        )
        found = {(t.scenario.name, t.scenario.n, t.method): t for t in reversed(trials)}
        truths = list(overall["truth"].unique())[:MAX_PANELS]
        sizes = np.array(
            sorted(n for n in set(overall["n"]) if all((t, n, featured) in found for t in truths))
        )
        if len(sizes):
            nearest = [
                sizes[np.abs(np.log(sizes / n)).argmin()] for n in (1_000, 500, 5_000, 50_000)
            ]
            shown = sorted(sizes if len(sizes) <= 3 else set(nearest[1:]))
            page.heading(f"One sample, and many, of {nearest[0]:,} people (Bozek et al., Figure 4)")
            page.text(
                "Black lines are true. Coloured lines are fitted, with one colour for each centile."
            )
            rows = [[found[t, nearest[0], m] for m in (rival, featured) if m] for t in truths]
            page.figure(_examples(rows), "Fitted and true curves")
            page.heading(f"More people, with {featured} (Bozek et al., Figure 5)")
            rows = [[found[truth, n, featured] for n in shown] for truth in truths]
            page.figure(_spaghetti(rows), "Fitted curves by sample size")
            page.heading(f"Bias and variance by age, with {featured} (Bozek et al., Figure 6)")
            for row in rows:
                page.figure(
                    _by_age(row, by_age, means), f"Errors by age for {row[0].scenario.name}"
                )
        page.heading("All results")
        page.table(overall[SHOWN_COLUMNS.split()])
        return page


def _against_size(table: pd.DataFrame, column: str, label: str) -> Figure:
    truths, centiles = (table[name].unique()[:MAX_PANELS] for name in ("truth", "centile"))
    figure, grid = panels(len(truths), len(centiles), extra_width=1.6, sharex=True)
    lines = group_styles(table["line"].unique())
    for truth, row in zip(truths, grid, strict=True):
        for centile, axes in zip(centiles, row, strict=True):
            panel = table[(table["truth"] == truth) & (table["centile"] == centile)]
            for name, style in lines.items():
                line = panel[panel["line"] == name]
                axes.plot(line["n"], line[column].where(line[column] > 0), **style)
            axes.set(xscale="log", title=as_text(f"{truth}, centile {centile:g}", 30))
            if panel[column].gt(0).any():
                axes.set_yscale("log")
                plain_log_ticks(axes.yaxis)
            plain_log_ticks(axes.xaxis, 0)
            if len(sizes := panel["n"].unique()) <= 4:
                axes.set_xticks(sizes)
        row[0].set_ylabel(as_text(label, 24))
    figure.supxlabel("people", fontsize=10)
    figure.legend(grid[0, 0].lines, map(as_text, lines), loc="outside right center", frameon=False)
    return figure


def _curves(axes: Axes, trial: Trial, most: int, centiles: int = len(CENTILE_COLOURS)) -> None:
    scenario, values = trial.scenario, trial.curves[0, trial.fitted][:most]
    for k, colour in enumerate(CENTILE_COLOURS[: min(centiles, len(scenario.centiles))]):
        style = (
            {"lw": 0.5, "alpha": 0.25 if len(values) > 30 else 0.6}
            if most > 1
            else {"lw": 1.5, "ls": "--"}
        )
        axes.plot(scenario.ages, values[..., k].T, color=colour, **style)
        axes.plot(scenario.ages, scenario.true_curves[:, k], color="black", lw=1, zorder=3)
        end = scenario.ages[-1], scenario.true_curves[-1, k]
        axes.annotate(f" {scenario.centiles[k]:g}", end, va="center", fontsize=7, color=colour)
    # A few wild fits must not flatten the rest.
    if most > 1 and np.isfinite(values).any():
        shown = np.append(
            np.nanquantile(values[..., :centiles], [0.002, 0.998]),
            scenario.true_curves[:, :centiles],
        )
        axes.set_ylim(shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown))


def _title(trial: Trial, detail: str) -> str:
    return as_text(f"{trial.scenario.name}, {detail}", 30)


def _examples(rows: Sequence[Sequence[Trial]]) -> Figure:
    figure, grid = panels(len(rows), 2 * len(rows[0]))
    for trials, row in zip(rows, grid, strict=True):
        for trial, one, many in zip(trials, row[::2], row[1::2], strict=True):
            first = int(trial.fitted.argmax())
            people = trial.scenario.people(first)
            values = trial.scenario.values(people, range(first, first + 1))
            step = -(-len(values) // MAX_POINTS)
            one.scatter(people[AGE][::step], values[::step], s=4, c="#999999", linewidths=0)
            _curves(one, trial, 1)
            _curves(many, trial, MAX_CURVES)
            one.set_title(_title(trial, f"{trial.method}: one"))
            many.set_title(f"up to {MAX_CURVES} samples")
    figure.supylabel("value", fontsize=10)
    figure.supxlabel("age", fontsize=10)
    return figure


def _spaghetti(rows: Sequence[Sequence[Trial]]) -> Figure:
    figure, grid = panels(len(rows), len(rows[0]))
    for trials, row in zip(rows, grid, strict=True):
        for trial, axes in zip(trials, row, strict=True):
            _curves(axes, trial, MAX_CURVES)
            axes.set(title=_title(trial, f"{trial.scenario.n:,} people"), ylim=row[0].get_ylim())
    figure.supylabel("value", fontsize=10)
    figure.supxlabel("age", fontsize=10)
    return figure


def _by_age(trials: Sequence[Trial], by_age: pd.DataFrame, means: pd.Series) -> Figure:
    figure, grid = panels(3, len(trials), sharex=True, sharey="row")
    for trial, (bias, variance, curves) in reversed(list(zip(trials, grid.T, strict=True))):
        s = trial.scenario
        centiles = s.rows_of(by_age[by_age["method"] == trial.method]).groupby(
            "centile", sort=False
        )
        for k, (centile, errors) in enumerate(list(centiles)[: len(CENTILE_COLOURS)]):
            dashes = line_style(k)["linestyle"]
            style = {"color": CENTILE_COLOURS[k], "ls": dashes, "label": f"centile {centile:g}"}
            bias.plot(errors["age"], 100 * errors["e1_median"] / means[s.name], **style)
            variance.plot(errors["age"], 100 * errors["e1_iqr"] / means[s.name], **style)
        bias.axhline(0, color="black", lw=0.5)
        bias.set_title(_title(trial, f"{s.n:,} people"))
        _curves(curves, trial, MAX_CURVES, centiles=1)
    grid[0, 0].set_ylabel("bias: median E1,\n% of the mean")
    grid[1, 0].set_ylabel("IQR of E1, % of the mean")
    grid[2, 0].set_ylabel(f"centile {s.centiles[0]:g}")
    grid[1, -1].legend(frameon=False)
    figure.supxlabel("age", fontsize=10)
    return figure


class PowerReport(PowerAnswer, Presented):
    def plot(self) -> Figure:
        return draw_power(self)

    def _repr_html_(self) -> str:
        return as_html(repr(self), figures={"Who the cut-off flags, by age": self.plot()})


def draw_power(answer: PowerAnswer) -> Figure:
    by_size, by_age, centile, target = answer.by_size, answer.by_age, answer.centile, answer.error
    figure, (row,) = panels(1, 2 + (target is not None), width=4, height=3.4)
    if target is not None:
        n, error, reach = by_size["n"], by_size["error"], 2 * by_size["error_se"]
        row[0].errorbar(n, error, reach, fmt="o-", color=MAIN_COLOUR, label="error")
        row[0].plot(by_size["n"], by_size["bias"], "s:", color=COLOURS[1], label="of which bias")
        row[0].axhline(target, color="black", lw=1, ls="--", label="target")
        row[0].set(
            xscale="log", xlabel="people", ylabel="mean |E2|, points", title="Error by sample size"
        )
        row[0].set_ylim(bottom=0)
        plain_log_ticks(row[0].xaxis, 1.8)
        row[0].legend(frameon=False)
    titles = {"false_positives": "Healthy people flagged", "sensitivity": "Affected people flagged"}
    for axes, (name, title) in zip(row[-2:], titles.items(), strict=True):
        band(axes, by_age["age"], by_age[f"{name}_low"], by_age[f"{name}_high"])
        axes.plot(by_age["age"], by_age[name], color=MAIN_COLOUR, marker=".")
        axes.set(xlabel="age", ylabel="%, with its 95% range", title=title)
        axes.set_ylim(bottom=0)
    row[-2].axhline(min(centile, 100 - centile), **GUIDE)
    return figure
