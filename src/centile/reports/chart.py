"""The centile chart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.plain_names import plain_name, with_unit
from centile.errors import InputError
from centile.model.charts import Chart
from centile.model.curves import LOG_AGE_TICKS, on_log_age
from centile.reports.course import course_caption, draw_forecasts, draw_thrive_lines
from centile.reports.figures import (
    COLOURS,
    MAIN_COLOUR,
    Axes,
    Figure,
    as_text,
    band,
    group_styles,
    new_figure,
    open_frame,
    sex_title,
    wrapped_panels,
)
from centile.reports.points import draw_points, point_notes, within_reach


def draw_chart(chart: Chart) -> Figure:
    curves, points = chart.curves, within_reach(chart)
    sexes = _by_sex(curves)
    figure = new_figure(1.6 + 4.6 * len(sexes), 4.8)
    all_axes = figure.subplots(1, len(sexes), sharex=True, sharey=True, squeeze=False)[0]
    groups = [] if points is None or "group" not in points else points["group"].cat.categories
    if len(groups) > len(COLOURS):
        raise InputError(f"hue has {len(groups)} groups, and a chart can show {len(COLOURS)}.")
    styles = group_styles(groups)
    for axes, (sex, of_sex) in zip(all_axes, sexes, strict=True):
        _draw_curves(axes, of_sex, chart.step)
        if points is not None:
            draw_points(axes, points, sex, styles)
        if chart.forecasts is not None:
            draw_forecasts(axes, _of_sex(chart.forecasts, sex), styles)
        if chart.thrive is not None:
            draw_thrive_lines(axes, _of_sex(chart.thrive, sex))
        if sex is not None:
            axes.set_title(sex_title(sex), fontsize=11)
        _age_axis(axes, chart)
        open_frame(axes)
        axes.margins(x=0.02)
    name = plain_name(chart.measure)
    all_axes[0].set_ylabel(as_text(with_unit(name, chart.measure, curves["value"].median()), 42))
    if styles:
        keys = [
            all_axes[-1].plot([], [], **s | {"linestyle": "none", "markersize": 5})[0]
            for s in styles.values()
        ]
        names = [as_text(group, 16) for group in styles]
        figure.legend(keys, names, loc="outside right center", frameon=False, handletextpad=0)
    caption = "Centiles" + " with 95% bands" * bool(curves["low"].notna().any())
    caption += f", for {chart.conditions}" if chart.conditions else ""
    if points is not None and chart.conditions:
        caption += ". Points are adjusted to match"
    caption = ". ".join([caption, *point_notes(points)]) + course_caption(chart)
    figure.suptitle(as_text(name), fontweight="bold", wrap=True)
    figure.supxlabel(as_text(f"{caption}."), fontsize=9, color="#444444", wrap=True)
    return figure


def _age_axis(axes: Axes, chart: Chart, **style: Any) -> None:
    ages = chart.curves["age"]
    if logged := on_log_age(ages.min(), ages.max()):
        # An impossible age among the points must not break the scale.
        floor = (ages.min() - 1) / 2
        axes.set_xscale("function", functions=(lambda x: np.log1p(np.maximum(x, floor)), np.expm1))
        axes.set_xticks([age for age in LOG_AGE_TICKS if ages.min() - 0.1 <= age <= ages.max()])
    axes.set_xlabel(as_text(chart.age_label + " (log scale)" * bool(logged)), **style)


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


def draw_small_charts(charts: Sequence[Chart]) -> Figure:
    """A panel for each measure and sex. A measure's panels share their scales."""
    shown = [(chart, sex, curves) for chart in charts for sex, curves in _by_sex(chart.curves)]
    figure, grid = wrapped_panels(len(shown), 4, 2.7, 2.4)
    firsts: dict[str, Axes] = {}
    notes: dict[str, None] = {}
    for axes, (chart, sex, curves) in zip(grid, shown, strict=True):
        if (first := firsts.setdefault(chart.measure, axes)) is not axes:
            axes.sharex(first)
            axes.sharey(first)
        _draw_curves(axes, curves, chart.step)
        # There is no room to label the curves.
        for label in list(axes.texts):
            label.remove()
        if (points := within_reach(chart)) is not None:
            draw_points(axes, points, sex, {}, scale=0.35)
        notes |= dict.fromkeys(point_notes(points))
        name = with_unit(plain_name(chart.measure), chart.measure, chart.curves["value"].median())
        axes.set_title(
            as_text(name, 36) + ("" if sex is None else f"\n{sex_title(sex)}"), fontsize=8
        )
        _age_axis(axes, chart, fontsize=8)
    figure.supxlabel(" ".join(f"{note}." for note in notes), fontsize=9, color="#444444")
    return figure
