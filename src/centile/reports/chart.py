"""The centile chart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.errors import InputError
from centile.model.curves import Chart
from centile.reports.course import course_caption, draw_forecasts, draw_thrive_lines, draw_visits
from centile.reports.figures import (
    COLOURS,
    MAIN_COLOUR,
    MARKERS,
    Axes,
    Figure,
    as_text,
    band,
    new_figure,
    sex_title,
    wrapped_panels,
)


def draw_chart(chart: Chart) -> Figure:
    curves, points = chart.curves, chart.points
    sexes = _by_sex(curves)
    figure = new_figure(1.6 + 4.6 * len(sexes), 4.8)
    all_axes = figure.subplots(1, len(sexes), sharey=True, squeeze=False)[0]
    groups = [] if points is None or "group" not in points else points["group"].value_counts().index
    if len(groups) > len(COLOURS):
        raise InputError(f"hue has {len(groups)} groups, and a chart can show {len(COLOURS)}.")
    for axes, (sex, of_sex) in zip(all_axes, sexes, strict=True):
        _draw_curves(axes, of_sex, chart.step)
        if points is not None:
            _draw_points(axes, _of_sex(points, sex), list(groups))
        if chart.forecasts is not None:
            draw_forecasts(axes, _of_sex(chart.forecasts, sex), list(groups))
        if chart.thrive is not None:
            draw_thrive_lines(axes, _of_sex(chart.thrive, sex))
        if sex is not None:
            axes.set_title(sex_title(sex), fontsize=11)
        axes.set_xlabel(as_text(chart.age_label))
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.01)
    all_axes[0].set_ylabel(as_text(chart.measure))
    if len(groups):
        looks = list(zip(COLOURS, MARKERS, strict=False))[: len(groups)]
        keys = [all_axes[-1].plot([], [], m, color=colour, ms=5)[0] for colour, m in looks]
        all_axes[-1].legend(keys, map(as_text, groups))
    caption = "Centiles with 95% bands" + (f", for {chart.conditions}" if chart.conditions else "")
    if points is not None and chart.conditions:
        caption += ". Points are adjusted to match"
    if points is not None and not points["scored"].all():
        caption += ". Hollow points have no score, as the reference has too few people like them"
    caption += course_caption(chart)
    figure.suptitle(as_text(chart.measure), fontweight="bold")
    figure.supxlabel(as_text(f"{caption}."), fontsize=9, color="#444444", wrap=True)
    return figure


def _by_sex(curves: pd.DataFrame) -> list[tuple[object, pd.DataFrame]]:
    return list(curves.groupby("sex")) if "sex" in curves else [(None, curves)]


def _of_sex(table: pd.DataFrame, sex: object) -> pd.DataFrame:
    return table if sex is None else table[table["sex"] == sex]


def _draw_curves(axes: Axes, curves: pd.DataFrame, step: float) -> None:
    by_centile = curves.groupby("centile")
    ends, room = by_centile["value"].last(), (curves["value"].max() - curves["value"].min()) / 40
    labels = _labels(ends.index, ends.to_numpy(), room)
    if step >= 1:
        axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    for (centile, curve), label in zip(by_centile, labels, strict=True):
        age, value, name = curve["age"].to_numpy(), curve["value"].to_numpy(), f"{centile:g}"
        if not len(known := np.flatnonzero(~np.isnan(value))):
            continue
        band(axes, age, curve["low"], curve["high"], 0.13, bool(step))
        width = 2.2 if centile == 50 else 1.1
        axes.plot(
            age,
            value,
            color=MAIN_COLOUR,
            lw=width,
            zorder=3,
            label=name,
            drawstyle="steps-mid" if step else "default",
        )
        axes.annotate(
            label,
            (age[known[-1]], value[known[-1]]),
            xytext=(3, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
            color=MAIN_COLOUR,
        )


def _labels(centiles: Sequence[float], heights: Array, room: float) -> list[str]:
    """Curves that end together, as at a bound, share the label of the first, such as 5-50."""
    names, first = [f"{centile:g}" for centile in centiles], 0
    labels = names.copy()
    for k in range(1, len(names)):
        if abs(heights[k] - heights[first]) <= room:
            labels[first], labels[k] = f"{names[first]}\N{EN DASH}{names[k]}", ""
        else:
            first = k
    return labels


def _draw_points(axes: Axes, points: pd.DataFrame, groups: list[str]) -> None:
    members = [points[points["group"] == group] for group in groups] or [points]
    for people, colour, marker in zip(members, COLOURS, MARKERS, strict=False):
        draw_visits(axes, people, colour)
        crowding = np.sqrt(max(len(people), 1))
        axes.scatter(
            people["age"],
            people["value"],
            s=float(np.clip(180 / crowding, 2, 30)),
            alpha=float(np.clip(11 / crowding, 0.15, 0.9)),
            facecolors=np.where(people["scored"], colour, "white").tolist() or colour,
            edgecolors=colour,
            marker=marker,
            linewidths=np.where(people["scored"], 0, 1.0).tolist() or 0,
            rasterized=len(people) > 5_000,
        )


def draw_small_charts(charts: Sequence[Chart]) -> Figure:
    """A panel for each measure and sex."""
    shown = [(chart, sex, curves) for chart in charts for sex, curves in _by_sex(chart.curves)]
    figure, grid = wrapped_panels(len(shown), 4, 2.7, 2.1)
    for axes, (chart, sex, curves) in zip(grid, shown, strict=True):
        _draw_curves(axes, curves, chart.step)
        if (points := chart.points) is not None:
            of_sex = _of_sex(points, sex)
            axes.scatter(of_sex["age"], of_sex["value"], s=2, c=COLOURS[0], alpha=0.3, linewidths=0)
        title = as_text(chart.measure) + ("" if sex is None else f"\n{sex_title(sex)}")
        axes.set_title(title, fontsize=8)
    figure.supxlabel(as_text(charts[0].age_label), fontsize=10)
    return figure
