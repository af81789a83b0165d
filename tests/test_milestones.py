"""Results for a paper: rates, peaks, sites' effects, figure files and the methods paragraph."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure

import centile
from centile.model.methods_text import REFERENCES

SHIFTS = {"a": -4.0, "b": 0.0, "c": 4.0}


def median(age):
    return 100 - 6 * np.log(age / 30) ** 2 * 3


@pytest.fixture(scope="module")
def people():
    """Synthetic, with an SD of 5 and a peak at 30."""
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame({"age": rng.uniform(10, 80, n), "sex": rng.choice(["F", "M"], n)})
    table = table.assign(site=rng.choice(list(SHIFTS), n), icv=rng.normal(1.5e6, 1e5, n))
    value = median(table.age) + table.site.map(SHIFTS) + rng.normal(0, 5, n)
    return table.assign(**{"Left-Hippocampus": value, "falling": rng.normal(200 - table.age, 2)})


def fit(table, measures="Left-Hippocampus", **options):
    return centile.fit(table, measures=measures, workers=1, **options)


@pytest.fixture(scope="module")
def model(people):
    return fit(people, ["Left-Hippocampus", "falling"])


def test_a_parabolas_rate_and_peak_are_those_of_least_squares(people):
    model = fit(people, method="ols", mu="poly(age, 2)", sex="none", site="none", guards=False)
    (a, b, _), covariance = np.polyfit(people.age, people["Left-Hippocampus"], 2, cov=True)
    rates = model.rates([20, 60])
    slopes = np.array([[40, 1, 0], [120, 1, 0]])
    assert rates.rate.tolist() == pytest.approx(2 * a * rates.age + b)
    error = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    assert (rates.high - rates.low).tolist() == pytest.approx(3.92 * error, rel=0.1)
    peak, gradient = model.peaks().iloc[0], np.array([b / (2 * a * a), -1 / (2 * a), 0])
    assert peak.age == pytest.approx(-b / (2 * a))
    error = np.sqrt(gradient @ covariance @ gradient)
    assert peak.high - peak.low == pytest.approx(3.92 * error, rel=0.1)


def test_intervals_cover_the_truth(people):
    noise = np.random.default_rng(1).normal(0, 5, (len(people), 100))
    table = pd.DataFrame(median(people.age).to_numpy()[:, None] + noise).add_prefix("y")
    model = fit(table.assign(age=people.age), "y*")
    peaks, rates = model.peaks(), model.rates(np.arange(15, 80, 10))
    assert 0.9 <= ((peaks.low <= 30) & (peaks.high >= 30)).mean() <= 0.98
    true = -36 * np.log(rates.age / 30) / rates.age
    assert 0.9 <= true.between(rates.low, rates.high).mean() <= 0.98


@pytest.mark.parametrize(
    "options",
    [{"by": "sex", "head_size": "proportion"}, {"method": "lms"}, {"method": "window-gaussian"}],
)
def test_rates_are_the_slopes_of_the_curves(people, options):
    model = fit(people, **options)
    at = {"sex": "M"} | ({"icv": 1.7e6} if "head_size" in options else {})
    before, after = model.curves(50, [60.49, 60.51], at).value
    rate = model.rates(60.5, at).iloc[0]
    assert rate.rate == pytest.approx((after - before) / 0.02, rel=1e-3)
    assert (rate.low < rate.rate < rate.high) == ("window" not in options.get("method", ""))


def test_there_is_no_peak_at_an_end_and_no_rate_beyond_it(model):
    peaks = model.peaks().set_index("measure")
    assert peaks.status.tolist() == ["ok", "ok", "at_youngest", "at_youngest"]
    assert peaks.loc["falling", ["age", "low", "high"]].isna().all(axis=None)
    assert model.rates(120).rate.isna().all()
    pd.testing.assert_frame_equal(model.peaks(measures="Left*"), model.peaks()[:2])


def test_a_peak_is_sought_only_where_the_measure_has_people(people):
    older = people.assign(part=people["Left-Hippocampus"].where(people.age > 45))
    assert set(fit(older, ["part", "falling"]).peaks().status) == {"at_youngest"}


def test_a_tied_measure_has_the_rate_of_its_unrounded_median(people):
    latent = np.random.default_rng(2).normal(14 - people.age / 8, 1.5)
    model = fit(people.assign(score=latent.round().clip(0, 10)), "score", bounds="score=0:10")
    assert model.rates([15, 60], {"sex": "F"}).rate.tolist() == pytest.approx([0, -1 / 8], abs=0.03)
    assert set(model.peaks().status) == {"flat"}


@pytest.mark.parametrize("options", [{}, {"method": "mfp"}, {"harmonize": "combat-gam"}])
def test_fitted_sites_have_their_effects(people, options):
    sites = fit(people, **options).sites
    assert sites["shift"].tolist() == pytest.approx([-0.8, 0, 0.8], abs=0.15)
    assert sites.scale.tolist() == pytest.approx([1, 1, 1], abs=0.15)
    assert sites.controls.tolist() == people.site.value_counts().sort_index().tolist()


def test_a_loaded_model_has_its_adapted_and_fitted_sites(model, people):
    adapted = model.adapt(people[people.site == "c"].assign(site="new"))
    adapted.save(file := io.BytesIO())
    sites = centile.load(io.BytesIO(file.getvalue())).sites
    pd.testing.assert_frame_equal(sites, adapted.sites, check_dtype=False, rtol=1e-4)
    own = sites[sites.measure == "Left-Hippocampus"].set_index("site")
    assert own.site_adjustment.tolist() == ["adapted", "fitted", "fitted", "fitted"]
    assert own["shift"]["new"] == pytest.approx(own["shift"]["c"], abs=0.05)


def test_the_methods_tell_of_this_model_and_cite_what_it_used(people):
    spoilt = people.assign(falling=people.falling.mask(people.index == 3, 400))
    model = fit(spoilt, "falling", method="mfp", harmonize="combat", outliers=3, guards=False)
    text, _, *references = model.info(methods=True).split("\n\n")
    assert f"600 people ({(people.sex == 'F').sum()} female" in text
    assert "excluded 1 of 600 values" in text
    assert "from 3 sites" in text
    assert f"centile {centile.__version__}" in text
    cited = re.findall(r"[(;] ?([A-Z][^();]*, \d{4})", text)
    assert sorted(cited) == ["Johnson et al., 2007", "Royston and Altman, 1994"]
    assert references == [REFERENCES[key] for key in sorted(cited)]


def test_plot_brain_colours_each_region_by_its_value():
    values = pd.Series({"lh_insula_thickness": -2, "rh_insula_thickness": 1, "height": 50})
    figure = centile.plot_brain(values, cmap="viridis")
    assert isinstance(figure, Figure)
    assert "height" in centile.notes_of(figure)[0].text
    for share, on_the_left in ((0.0, True), (0.75, False)):
        colour = pytest.approx(colormaps["viridis"](share), abs=0.005)
        (shape,) = (each for each in figure.axes[0].patches if each.get_facecolor() == colour)
        assert np.all((shape.get_path().vertices[:, 0] < 500) == on_the_left)


@pytest.mark.parametrize("values", [[1, 2], {}, {"height": 1}, {"Left-Thalamus": "big"}])
def test_plot_brain_refuses_what_it_cannot_draw(values):
    with pytest.raises(centile.InputError):
        centile.plot_brain(values)


def test_each_figure_of_a_page_becomes_a_file(model, people, tmp_path):
    page = tmp_path / "one.html"
    centile.report(model, people[:1].assign(id="x"), person="x", output=page, figures="pdf")
    files = list((tmp_path / "one-figures").glob("*.pdf"))
    assert len(files) == page.read_text("utf-8").count("<figure") > 1
    assert all(file.read_bytes().startswith(b"%PDF") for file in files)


def test_figures_need_a_format_and_a_place(people):
    with pytest.raises(centile.InputError, match="svg, pdf, png"):
        centile.evaluate(people, figures="gif", output="unused")
    with pytest.raises(centile.InputError, match="needs a path"):
        centile.evaluate(people, figures="svg")


def test_groups_take_their_labels(model, people):
    scores = model.score(people[:80].assign(arm=[1, 2] * 40))
    for control in (1, "Well"):
        found = centile.groups(scores, group="arm", control=control, labels="1=Well,2=Autism")
        assert set(found.shifts.group) == {"Autism"}
    with pytest.raises(centile.InputError, match="none of the groups"):
        centile.groups(scores, group="arm", control=1, labels={3: "Autism"})


def test_the_age_axis_is_logged_only_if_infancy_would_be_squeezed(model, people):
    lifespan = fit(people.assign(age=(people.age - 9) ** 2 / 60), method="ols")
    for each, logged in ((model, False), (lifespan, True)):
        axes = each.plot("Left-Hippocampus").axes[0]
        first, second, third = axes.transData.transform([(1, 0), (3, 0), (7, 0)])[:, 0]
        assert (third - second) / (second - first) == pytest.approx(1 if logged else 2)
        assert ("log scale" in axes.get_xlabel()) == logged


def test_a_rate_is_covered_at_the_oldest_ages_where_smoothing_biases_it():
    rng = np.random.default_rng(3)
    age = rng.uniform(20, 80, 600)
    truth = 100 - 0.012 * (age - 45) ** 2
    table = pd.DataFrame(truth[:, None] + rng.normal(0, 7, (600, 60))).add_prefix("y")
    rates = fit(table.assign(age=age), "y*").rates(77)
    assert rates.rate.mean() > -0.024 * 32 + 0.1
    assert ((rates.low <= -0.024 * 32) & (rates.high >= -0.024 * 32)).mean() > 0.75


def test_the_methods_tell_of_a_row_left_out_and_of_a_measure_not_adapted(people):
    odd = people.assign(icv=people.icv.mask(people.index == 3, 9e6))
    model = fit(odd, ["Left-Hippocampus", "falling"], covariates="icv")
    adapted = model.adapt(people[:20].drop(columns="falling").assign(site="new"))
    text = adapted.info(methods=True)
    assert "left out 1 scan whose icv was far from all others" in text
    assert "That leaves out falling" in text
    assert adapted.sites.query("site == 'new'").controls.tolist() == [20, 0]


def test_an_earlier_runs_figures_go_but_the_users_own_stay(model, tmp_path):
    page, folder = tmp_path / "page.html", tmp_path / "page-figures"
    centile.report(model, output=page, measures="falling", figures="svg")
    edited, _ = sorted(folder.glob("*.svg"))
    edited.write_text("edited by the user")
    centile.report(model, output=page, measures="Left*")
    assert list(folder.glob("*.svg")) == [edited]


def test_plot_brain_marks_values_beyond_its_limits():
    values = {"lh_insula_thickness": -3, "L_insula_gmvol": 0.5}
    figure = centile.plot_brain(values, limits=(-1, 1))
    assert (figure.axes[-1]._colorbar.extend, centile.notes_of(figure)) == ("min", ())
    for limits in (2, (None, 1)):
        with pytest.raises(centile.InputError, match="limits"):
            centile.plot_brain(values, limits=limits)
    with pytest.raises(centile.InputError, match="more than once"):
        centile.plot_brain(values | {"L_insula_thickavg": 1})
