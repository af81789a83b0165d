"""What every page and chart shares: names, units, colours and scales."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import centile
from centile.reports.chart import draw_small_charts
from centile.reports.figures import COLOURS
from centile.reports.overview import model_page
from centile.reports.page import Page

LEFT, LONG = "Left-Hippocampus", "lh_G_Ins_lg_and_S_cent_ins_thickness"


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 400
    age, male = rng.uniform(20, 80, n), np.arange(n) % 2
    columns = {
        "age": age,
        "sex": np.where(male, "M", "F"),
        "dx": np.repeat(["control", "PD", "AD"], [300, 70, 30]),
        LEFT: rng.normal(4500 - 10 * age + 900 * male, 300),
        "Right-Hippocampus": rng.normal(4500 - 10 * age, 300),
        LONG: rng.normal(3, 0.2, n),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model(people):
    return centile.fit(people[:300])


@pytest.fixture(scope="module")
def compared(people, model):
    return centile.groups(model.score(people), control="control")


@pytest.fixture
def figures(monkeypatch):
    """Those that pages are given, by their descriptions."""
    found = {}
    monkeypatch.setattr(Page, "figure", lambda _, figure, text: found.update({text: figure}))
    return found


def key_colours(figure):
    (legend,) = figure.legends
    keys = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(line.get_color()) for text, line in keys}


def test_a_group_has_one_colour_everywhere(people, model, compared, figures, tmp_path):
    colours = key_colours(model.plot(LEFT, people, hue="dx"))
    assert colours["control"] == COLOURS[0] and len(set(colours.values())) == 3
    gaps = people.assign(**{LEFT: people[LEFT].mask(people.dx == "AD")})
    assert key_colours(model.plot(LEFT, gaps, hue="dx")) == colours
    patients = key_colours(model.plot(LEFT, people[300:], hue="dx"))
    assert patients.items() < colours.items()
    centile.report(model, people, output=tmp_path / "cohort.html")
    assert key_colours(figures.pop("z by group")) == colours
    compared.page()
    assert key_colours(figures["z by group"]) == colours
    for axes in figures["The clearest shifts"].axes:
        assert to_hex(axes.collections[0].get_color()[0]) == colours[axes.get_title()]


def test_pages_use_plain_names_and_files_the_columns(people, model, compared, figures, tmp_path):
    compared.save(tmp_path)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">Left hippocampus<" in html and ">mm³<" in html and f">{LEFT}<" not in html
    cited = re.findall(r"<h2>(.*(?:Figure|Table) .*)</h2>", html)
    assert cited and all("et al." in heading for heading in cited)
    assert LEFT in set(pd.read_csv(tmp_path / "shifts.csv").measure)
    for figure in [figures["The clearest shifts"], model.plot(LONG, people, hue="dx")]:
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
        assert min(drawn.min) >= 0 and all(drawn.max <= figure.get_size_inches())


def test_columns_that_would_share_a_name_keep_their_own():
    page = Page("")
    page.table(pd.DataFrame({"measure": [LEFT, "L_hippo", "R_hippo"]}))
    assert [row[0].text for row in page.blocks[0]["rows"]] == [LEFT, "L_hippo", "Right hippocampus"]


def test_a_failed_scan_is_at_the_edge_of_a_chart(people, model):
    usual = model.plot(LEFT, people).axes[0]
    assert usual.get_ylabel() == "Left hippocampus (mm³)"
    failed = people.copy()
    failed.loc[[0, 2], LEFT] = 0, 15_000
    axes = model.plot(LEFT, failed).axes[0]
    assert np.ptp(axes.get_ylim()) < 1.15 * np.ptp(usual.get_ylim())
    dots = axes.collections[-1]
    values = dots.get_offsets()[:, 1]
    assert (len(values), values.argmin(), values.argmax()) == (200, 0, 1)
    arrows = {text.get_text(): text.xy[0] for text in axes.texts}
    assert [arrows["↓"], arrows["↑"]] == people.age[[0, 2]].tolist()
    assert to_hex(dots.get_facecolor()[0], keep_alpha=True) == "#ffffffff"
    assert dots.get_linewidth()[0] > 0


def test_a_group_far_from_the_curves_is_not_taken_for_failed_scans(people, model):
    few = people[:310]
    figure = model.plot(LEFT, few.assign(**{LEFT: few[LEFT] - 2700 * (few.dx == "PD")}), hue="dx")
    ill = people.assign(**{LEFT: people[LEFT] - 2700 * (people.dx == "PD")})
    panels = figure.axes + model.plot(LEFT, ill).axes
    assert not any(text.get_text() == "↓" for axes in panels for text in axes.texts)


def test_the_sexes_share_their_scales(people, model):
    cards = next(b for b in model_page(model.submodels, LEFT).blocks if b["kind"] == "cards")
    female, male = (card["sketch"] for card in cards["cards"])
    assert female.values == male.values and female.curves != male.curves
    charts = centile.evaluate(people[:300], measures=LEFT, folds=2).charts([LEFT])
    for female, male in (draw_small_charts(charts).axes, model.plot(LEFT, people).axes):
        assert female.axis() == male.axis()


def test_a_model_split_by_kind_has_one_card(people):
    rng = np.random.default_rng(1)
    table = people[:300][["age", LEFT]].assign(
        bleeds=rng.poisson(1, 300), wmh=rng.lognormal(size=300) * (rng.random(300) < 0.7)
    )
    model = centile.fit(table)
    card = model.info()
    assert len(model.submodels) == 3 and card.startswith("A normative model of 3 measures")
    assert [card.count(words) for words in ("normative model", "  age: ", "Fit: ")] == [1, 1, 1]
    assert re.search(r"For wmh:\n +Floor", card) and "bleeds: whole numbers" in card
