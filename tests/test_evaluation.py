import numpy as np
import pandas as pd
import pytest
from samples import dataset_of
from scipy import stats
from sklearn import metrics as sk

import centile
from centile.analysis.evaluation import cross_validation
from centile.analysis.evaluation.evaluation_set import assign_folds
from centile.cli import main


def synthetic(n, seed, measures=1, curve=0.0, skew=0.0, site_shift=0.0):
    rng = np.random.default_rng(seed)
    age, site = rng.uniform(20, 80, n), rng.integers(4, size=n)
    noise = np.sinh(np.arcsinh(rng.standard_normal((n, measures))) + skew)
    mean = 50 - 0.05 * age + curve * ((age - 50) / 30) ** 2 + site_shift * site
    table = pd.DataFrame(mean[:, None] + noise).add_prefix("m")
    return table.assign(id=range(n), age=age, sex=rng.choice(["F", "M"], n), site=site)


def test_metrics_agree_with_scikit_learn_and_scipy(cohort):
    name, training, test = "Left-Thalamus", cohort[:600], cohort[600:].copy()
    test.loc[[610, 620], name] = np.nan
    model = centile.fit(training, method="ols", covariates="icv")
    result = centile.evaluate(test, model)
    scores = model.score(test, measures=name).query("status == 'ok'")
    y, z = scores.value.to_numpy(), scores.z.to_numpy()
    sigma = np.exp(-scores.log_density.iloc[0] + stats.norm.logpdf(z[0]))
    median, levels = y - sigma * z, (0.01, 0.05, 0.95, 0.99)
    losses = [sk.mean_pinball_loss(y, median + sigma * stats.norm.ppf(a), alpha=a) for a in levels]
    sites = [z[test.site.iloc[scores.row] == site] for site in test.site.unique()]
    f, df = stats.f_oneway(*sites).statistic, len(sites) - 1
    expected = {
        "n": len(y),
        "mae": sk.mean_absolute_error(y, median),
        "rmse": sk.root_mean_squared_error(y, median),
        "explained_variance": sk.explained_variance_score(y, median),
        "smse": 1 - sk.r2_score(y, median),
        "correlation": stats.pearsonr(y, median).statistic,
        "log_density": stats.norm.logpdf(y, median, sigma).mean(),
        "pinball": np.mean(losses),
        "z_mean": z.mean(),
        "z_sd": z.std(ddof=1),
        "z_skewness": stats.skew(z),
        "z_kurtosis": stats.kurtosis(z),
        "shapiro_w": stats.shapiro(z).statistic,
        "r2_site": df * (f - 1) / (df * (f - 1) + len(z) - 1),
    }
    found = result.metrics.set_index("measure").loc[name, list(expected)]
    assert found.to_dict() == pytest.approx(expected, rel=1e-5, abs=1e-6)
    row = result.calibration.query("by == 'all' and measure == @name and centile == 5").iloc[0]
    interval = stats.binomtest(int(np.sum(scores.centile < 5)), len(z)).proportion_ci()
    assert [row.low, row.high] == pytest.approx(100 * np.array(interval))
    assert set(result.by_group.by) == {"site", "sex", "age"}


def test_folds_are_balanced_and_keep_visits_together(cohort):
    table = pd.concat([cohort, cohort[:200].assign(age=cohort.age + 2)], ignore_index=True)
    fold = assign_folds(dataset_of(table), 5, seed=0)
    assert np.array_equal(fold[:200], fold[900:])
    counts = pd.crosstab([cohort.site, cohort.sex], fold[:900])
    assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 2
    assert np.ptp(cohort.age.groupby(fold[:900]).mean()) < cohort.age.std() / np.sqrt(180) / 2


@pytest.mark.parametrize("options", [{}, {"harmonize": "combat-gam", "outliers": 1.5}])
def test_changing_test_rows_changes_nothing_learnt(cohort, options):
    fold = assign_folds(dataset_of(cohort), 5, seed=0)
    changed, kept = np.flatnonzero(fold == 0)[::2], np.flatnonzero(fold == 0)[1::2]
    other = cohort.copy()
    other.loc[changed, "Left-Thalamus"] *= 1.2
    a, b = (centile.evaluate(own, head_size="residual", **options) for own in (cohort, other))
    np.testing.assert_array_equal(a.z[kept], b.z[kept])
    assert not np.allclose(a.z[fold == 1], b.z[fold == 1], equal_nan=True)


def test_msll_is_against_the_training_rows_alone():
    table = synthetic(200, 0)
    fold, y = assign_folds(dataset_of(table), 5, seed=0), table.m0
    base = [stats.norm.logpdf(y[fold == k], *stats.norm.fit(y[fold != k])) for k in range(5)]
    result = centile.evaluate(table, method="hbr")
    scored = ~np.isnan(result.z[np.argsort(fold, kind="stable"), 0])
    row = result.metrics.iloc[0]
    assert row.msll == pytest.approx(np.concatenate(base)[scored].mean() - row.log_density)


@pytest.mark.parametrize(
    ("truth", "options", "words"),
    [
        ({"curve": 1.0}, {}, "z varies with age"),
        ({"skew": 0.3}, {}, "skewed right"),
        ({"site_shift": 0.25}, {"site": "none"}, "z varies with site"),
    ],
)
def test_a_wrong_model_is_flagged_for_its_fault(truth, options, words):
    table = synthetic(1000, 1, 5, **truth)
    wrong = centile.evaluate(table, method="ols", **options).metrics
    assert wrong.flagged.all()
    assert wrong.verdict.str.contains(words).all()
    assert not centile.evaluate(table).metrics.flagged.any()


def test_right_models_are_seldom_flagged():
    alarms = []
    for seed in range(10):
        table = synthetic(500, seed, 10, site_shift=0.5)
        model = centile.fit(table[:100], method="ols")
        for result in (centile.evaluate(table, method="ols"), centile.evaluate(table[100:], model)):
            alarms.append(result.metrics.flagged.any())
    assert np.mean(alarms) <= 0.1


def test_leaving_out_sites_allows_for_their_spread():
    table = centile.synthetic_cohort(1500, 15, 20, seed=3)
    result = centile.evaluate(table, folds="site")
    assert np.nanstd(result.z) == pytest.approx(1, abs=0.05)
    assert result.metrics.flagged.sum() <= 1


def test_a_failure_is_shown_and_never_gains():
    table = synthetic(300, 2, 4, curve=2)
    table["m3"] = -table["m3"]
    result = centile.compare(table, ["lms", "ols", "auto"], workers=1)
    lms = result.metrics.query("method == 'lms'").set_index("measure")
    assert lms.status["m3"].startswith("failed")
    assert np.isnan(lms.mae["m3"])
    assert result.ranking.model.tolist() == ["auto", "ols", "lms"]
    assert result.ranking.failed.tolist() == [0, 0, 1]
    assert result.metrics.query("status == 'ok'").groupby("measure").n.nunique().max() == 1
    assert result.ranking.log_density_high[1] < 0


def test_gross_errors_are_left_out_for_all_alike():
    clean = synthetic(400, 3, 2)
    dirty = clean.copy()
    dirty.loc[7, "m0"] = 0
    clean.loc[7, "m0"] = np.nan
    a, b = (centile.compare(table, ["ols", "blr"], workers=1) for table in (clean, dirty))
    assert b.left_out[["row", "column"]].to_numpy().tolist() == [[7, "m0"]]
    pd.testing.assert_frame_equal(a.metrics[["mae", "msll"]], b.metrics[["mae", "msll"]])


def test_covariates_sites_sizes_and_bins(cohort, tmp_path):
    centile.write(cohort, tmp_path / "t.csv")
    options = "--methods mfp --covariate-sets grid --site-handling random,combat-gam --age-bins"
    arguments = ["compare", str(tmp_path / "t.csv"), "-o", str(tmp_path), *options.split()]
    assert main([*arguments, "--sizes", "100:500:400", "--folds", "3"]) == 0
    ranking, learning, bins = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in ("ranking", "learning", "age-bins")
    )
    assert len(ranking) == 6
    assert ranking.covariates.tolist()[-2:] == ["none", "none"]
    means = learning.groupby("size").log_density.mean()
    assert means[100] < means[500]
    assert bins.training_mae.mean() < bins.mae.mean()
    assert not (tmp_path / "unfinished").exists()


def test_stability_finds_the_planted_agreement():
    first, rng = synthetic(400, 4, 2), np.random.default_rng(0)
    second = first.assign(m0=first.m0 + rng.normal(0, 0.5, 400))
    second["m1"] = 50 - 0.05 * first.age + rng.standard_normal(400)
    table = pd.concat([first, second.assign(age=first.age + 1)])
    found = centile.evaluate(table, method="ols").stability
    assert found.z_icc.tolist() == pytest.approx([1 / 1.125, 0], abs=0.12)
    assert found.z_correlation[0] == pytest.approx(1.25**-0.5, abs=0.03)


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    table, calls, hold_out = synthetic(200, 5), [], cross_validation.hold_out

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return hold_out(*arguments)

    monkeypatch.setattr(cross_validation, "hold_out", counted)
    with pytest.raises(KeyboardInterrupt):
        centile.evaluate(table, output=tmp_path, workers=1)
    resumed = centile.evaluate(table, output=tmp_path, workers=1)
    assert len(calls) == 6
    np.testing.assert_array_equal(resumed.z, centile.evaluate(table, workers=2).z)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": "nope"}, "no method"),
        ({"folds": 1}, "folds must be"),
        ({"rank_by": "luck"}, "rank_by"),
        ({"covariate_sets": ["absent"]}, "no column"),
        ({"sizes": [10**6]}, "sizes"),
        ({"site_handling": "magic"}, "site_handling"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(centile.InputError, match=cause):
        centile.compare(synthetic(100, 0), **options)
