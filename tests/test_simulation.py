import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import centile
from centile.analysis.simulation import trials
from centile.analysis.simulation.power import held_out_size
from centile.analysis.simulation.truths import TRUTHS, age_design


def straight_line(ages, values, wanted, centiles):
    line, (squares,), *_ = np.polyfit(ages, values, 1, full=True)
    sd = np.sqrt(squares / (len(ages) - 2))
    return np.polyval(line, wanted)[:, None] + sd * stats.norm.ppf(centiles / 100)


@pytest.mark.parametrize("name", TRUTHS)
def test_a_truths_cdf_inverts_its_quantiles(name):
    truth, z = TRUTHS[name], np.tile([-3.0, -1, 0, 2], (9, 1))
    people = {"age": np.linspace(*truth.ages, 9)}
    assert truth.cdf(truth.quantile(z, people), people) == pytest.approx(stats.norm.cdf(z))


def test_the_biobank_design_has_its_stated_moments():
    design = age_design("biobank", TRUTHS["linear"], None)
    ages = design.draw(100_000, np.random.default_rng(0))["age"]
    assert (ages.mean(), ages.std()) == pytest.approx((62, 7.3), abs=0.1)


def test_results_depend_on_the_seed_and_not_on_the_workers():
    def run(**options):
        return centile.simulate("nonlinear", [60, 90], "auto", repetitions=6, **options).by_age

    pd.testing.assert_frame_equal(run(workers=1), run(workers=2), check_exact=True)
    assert not run(seed=1).equals(run())


def test_errors_match_a_plain_computation_from_the_samples():
    study = centile.simulate("linear", 80, straight_line, centiles=[5], repetitions=30)
    ages = study.by_age["age"].to_numpy()
    curves = np.array(
        [
            straight_line(own["age"], own["value"], ages, np.array([5]))[:, 0]
            for _, own in study.samples().groupby("repetition")
        ]
    )
    truth = stats.norm(5000 - 7 * ages, 300)
    e1, e2 = curves - truth.ppf(0.05), 100 * truth.cdf(curves) - 5
    assert study.by_age["e1_median"].to_numpy() == pytest.approx(np.median(e1, axis=0))
    assert study.by_age["e1_iqr"].to_numpy() == pytest.approx(stats.iqr(e1, axis=0))
    (overall,) = study.overall.itertuples()
    assert overall.e2_mae == pytest.approx(np.abs(e2).mean())
    assert overall.e2_mae_se == pytest.approx(stats.sem(np.abs(e2).mean(axis=1)), rel=0.4)


def test_curves_in_a_table_are_scored_as_a_function_is():
    options = {"centiles": [5], "repetitions": 5}
    study = centile.simulate("linear", 80, straight_line, **options)
    ages = np.array([40.0, 90.0])
    rows = [
        {"n": 80, "repetition": k, "centile": 5, "age": age, "value": value}
        for k, own in study.samples().groupby("repetition")
        for age, (value,) in zip(
            ages, straight_line(own["age"], own["value"], ages, np.array([5])), strict=True
        )
    ]
    given = centile.simulate("linear", 80, [], curves=pd.DataFrame(rows), **options)
    assert given.overall["e2_mae"].item() == pytest.approx(study.overall["e2_mae"].item())


def test_failed_fits_are_counted():
    calls = iter(range(100))

    def flaky(*arguments):
        if next(calls) % 4 == 0:
            raise ValueError
        return straight_line(*arguments)

    study = centile.simulate("linear", 50, flaky, centiles=[1], repetitions=8, workers=1)
    assert study.overall[["fits", "failed"]].to_numpy().tolist() == [[6, 2]]
    assert "2 fits by flaky" in repr(study)


def test_an_interrupted_run_resumes_and_its_report_keeps_names_as_text(tmp_path, monkeypatch):
    fit, sizes = trials._fitted_curves, []

    def interrupted(scenario, *rest):
        sizes.append(scenario.n)
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return fit(scenario, *rest)

    def run(**options):
        truths = {"<script>$": "linear"}
        return centile.simulate(truths, [50, 70], "ols", repetitions=4, workers=1, **options)

    whole = run()
    monkeypatch.setattr(trials, "_fitted_curves", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(output=tmp_path)
    pd.testing.assert_frame_equal(run(output=tmp_path).overall, whole.overall)
    assert sizes == [50, 70, 70]
    assert {path.name for path in tmp_path.iterdir()} == {
        "overall.csv",
        "by-age.csv",
        "report.html",
    }
    page = (tmp_path / "report.html").read_text()
    assert page.count("<script>") == 1
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


@pytest.mark.parametrize("truth", ["skewed", "heavy-tailed", "growth"])
def test_the_default_beats_the_papers_best_and_its_bands_cover(truth):
    study = centile.simulate(truth, 1_000, ["auto", "shash-mu-sigma"], repetitions=60)
    means = study.overall.groupby("method")[["e2_mae", "coverage"]].mean()
    assert means.loc["auto", "e2_mae"] < means.loc["shash-mu-sigma", "e2_mae"]
    assert means.loc["auto", "coverage"] > 0.9


def test_a_fitted_model_is_a_truth_whose_curves_are_its_own():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 400)
    people = pd.DataFrame({"age": age, "volume": rng.normal(900 - 2 * age, 40)})
    model = centile.fit(people, method="ols")
    study = centile.simulate(model, None, "ols", centiles=[50], design=people, repetitions=50)
    line = np.polyfit(age, people["volume"], 1)
    assert set(study.overall["n"]) == {400}
    assert study.by_age["true"].to_numpy() == pytest.approx(np.polyval(line, study.by_age["age"]))
    assert study.overall["coverage"].item() == pytest.approx(0.95, abs=0.06)


def test_a_size_from_power_delivers_with_fresh_seeds():
    answer = centile.power("linear", error=0.6, centile=5, method="ols")
    check = centile.simulate(
        "linear", answer.people, "ols", centiles=[5], repetitions=2_000, seed=99
    )
    assert 0.45 < check.overall["e2_mae"].item() <= 0.6
    assert answer.by_design.set_index("design")["error"].idxmax() == "biobank"
    assert answer.plot().axes


def test_power_says_when_bias_means_that_no_size_is_enough():
    answer = centile.power("nonlinear", error=0.2, method="ols")
    assert answer.people is None
    assert "No number of people is enough" in answer.text


def test_sensitivity_matches_the_normal_formula():
    answer = centile.power("linear", people=20_000, ages=(60, 60), atrophy=10, method="ols")
    mean = 5000 - 7 * 60
    expected = stats.norm(0.9 * mean, 0.9 * 300).cdf(stats.norm(mean, 300).ppf(0.01))
    assert answer.by_age["sensitivity"].item() == pytest.approx(100 * expected, abs=0.3)


def test_the_binomial_rule():
    assert held_out_size(1, 0.5) == 396


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (held_out_size, (0, 0), "between 0 and 100"),
        (held_out_size, (5, 0), "above 0"),
        (held_out_size, (5, "wide"), "margin"),
        (centile.synthetic_cohort, (0,), "0 people and 10 sites"),
        (centile.synthetic_cohort, (50, 0), "needs a site"),
        (centile.synthetic_cohort, (50.5,), "people must be a whole number"),
        (centile.synthetic_cohort, (50, 2, 1, -5), "patients must be a whole number"),
    ],
)
def test_impossible_sizes_are_refused(function, arguments, cause):
    with pytest.raises(centile.InputError, match=cause):
        function(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"truths": "wavy"}, "no truth 'wavy'"),
        ({"methods": "magic"}, "no method 'magic'"),
        ({"sizes": [5]}, "whole numbers of people"),
        ({"design": "nowhere"}, "not a file"),
        ({"repetitions": 10**8}, "curve points"),
        ({"methods": lambda *_: [1.0], "repetitions": 2}, "ages by centiles"),
    ],
)
def test_bad_requests_name_their_cause(options, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.simulate(**options)
