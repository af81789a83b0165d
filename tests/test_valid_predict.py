"""Prediction that site and age cannot stand in for, and comparisons that survive a wild fit."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from statsmodels.stats.multitest import multipletests
from test_clinical import as_scores
from test_evaluation import synthetic

import centile
from centile.analysis.clinical import learners, margin
from centile.analysis.clinical.demographics import shuffled
from centile.analysis.evaluation import cross_validation
from centile.analysis.evaluation.sensitivity import levelling_off

QUICK = {"control": False, "folds": 3, "repeats": 1, "permutations": 39, "workers": 1}
BASELINE = "demographics and site"


def confounded(seed, by, effect=0.0):
    """The scores, and a symptom, follow site or age, in which the patients differ."""
    rng, dx = np.random.default_rng(seed), np.arange(120) >= 60
    site, age = np.full(120, "a"), rng.uniform(20, 80, 120)
    if by == "site":
        site[45:110] = "b"
    else:
        age[dx] = rng.uniform(55, 80, 60)
    nuisance = 2.0 * (site == "b") if by == "site" else ((age - 20) / 30) ** 2
    z = rng.normal(size=(120, 20)) + (nuisance - effect * dx)[:, None]
    return as_scores(z, dx=dx, site=site, age=age, mood=2 * nuisance + rng.normal(size=120))


@pytest.mark.parametrize("by", ["site", "age"])
def test_a_confound_predicts_nothing_but_an_effect_does(by):
    studies = (confounded(seed, by).drop(columns="value") for seed in range(5))
    null = pd.concat(centile.predict(own, symptoms="mood", **QUICK).results for own in studies)
    means = null.groupby(["metric", "features"]).value.mean()
    assert means["auc", "z-scores"] == pytest.approx(0.5, abs=0.08)
    assert means["auc", BASELINE] > 0.7
    assert means["mae", "z-scores"] > means["mae", BASELINE]
    assert np.sum(null.p < 0.05) <= 1
    real = centile.predict(confounded(0, by, 0.7), symptoms="mood", **QUICK).results
    assert real.p[0] == 1 / 40
    tested = real.dropna(subset="p")
    assert tested.q.tolist() == pytest.approx(multipletests(tested.p, method="fdr_bh")[1])
    assert real.q_against_raw.notna().equals(real.p_against_raw.notna())


@pytest.mark.parametrize("by", ["site", "age", "sex"])
def test_groups_that_cannot_be_compared_have_a_status_and_no_p(by, tmp_path):
    dx = np.arange(40) >= 20
    apart = {
        "site": np.where(dx, "a", "b"),
        "age": 30 + np.arange(40),
        "sex": np.where(dx, "F", "M"),
    }
    z = np.random.default_rng(0).normal(size=(40, 3)) + dx[:, None]
    result = centile.predict(as_scores(z, dx=dx, **{by: apart[by]}), **QUICK)
    assert result.results.status.tolist() == [f"confounded_with_{by}"] * 2 + ["baseline"]
    assert result.results.p.isna().all()
    assert result.results.value.fillna(0).tolist() == pytest.approx([0, 0, 1])
    if by == "site":
        result.save(tmp_path)
        for name in ("results.csv", "report.html"):
            assert "confounded_with_site" in (tmp_path / name).read_text()


def test_a_solver_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(learners, "MAX_STEPS", 10)
    monkeypatch.setattr(margin, "MAX_STEPS", 1)
    result = centile.predict(confounded(0, "age"), **QUICK)
    assert result.results.status[0] == "not_converged"
    assert "did not converge" in result.warnings[-1]


def test_shuffles_are_as_likely_as_the_odds_make_them():
    odds, cells = np.array([-1, 0, 0.5, 1.5, 3]), np.array([0, 0, 0, 0, 1])
    signs = shuffled(np.array([1.0, 1, -1, -1, -1]), cells, odds, 10_000, np.random.default_rng(0))
    pairs = [list(pair) for pair in combinations(range(4), 2)]
    exact = np.exp([odds[pair].sum() for pair in pairs])
    found = [np.mean((signs[pair] > 0).all(axis=0)) for pair in pairs]
    assert found == pytest.approx(exact / exact.sum(), abs=0.015)


def test_weighted_learners_agree_with_scikit_learn():
    rng, training = np.random.default_rng(1), np.arange(90) < 60
    x, weights = rng.normal(size=(90, 5)), rng.uniform(0.05, 1, 90)
    y = np.sign(x[:, 0] + rng.normal(size=90))
    ours = learners.Fold(x, training, ~training).svc(y[:60, None], weights[:60, None])
    scaled = StandardScaler().fit(x[:60]).transform(x)
    totals = pd.Series(weights[:60]).groupby(y[:60]).transform("sum")
    svc = SVC(kernel="linear", tol=1e-6).fit(scaled[:60], y[:60], 30 * weights[:60] / totals)
    assert np.ptp(ours[:, 0] - svc.decision_function(scaled[60:])) < 0.03
    tied = ours.round()
    assert learners.auc(tied, y[60:, None], weights[60:, None])[0] == pytest.approx(
        roc_auc_score(y[60:], tied, sample_weight=weights[60:])
    )


def test_the_mfp_twin_gives_each_sex_its_own_curves():
    rng = np.random.default_rng(2)
    age, icv, male = rng.uniform(20, 80, 400), rng.normal(1.5e6, 1e5, 400), np.arange(400) % 2
    truth = 7000 + np.where(male, -0.3 * age**2 + 0.004 * (icv - 1.5e6), -5 * age)
    table = pd.DataFrame({"age": age, "icv": icv, "sex": np.where(male, "M", "F")})
    table["Left-Thalamus"] = truth + rng.normal(0, 100, 400)
    model = centile.fit(table, recipe="thalamic-multivariate", method="mfp", workers=1)
    assert model.summary().powers[0].count(" for sex ") == 4
    z = model.score(table.assign(**{"Left-Thalamus": truth})).z
    assert z.abs().mean() < 0.2


def test_a_wild_fit_is_a_failure_and_not_a_number(monkeypatch):
    hold_out = cross_validation.hold_out

    def wild(plans, *others):
        outcome = hold_out(plans, *others)
        if plans[0].name == "mfp":
            outcome.scored.log_density[:, 0] -= 1e6
        return outcome

    monkeypatch.setattr(cross_validation, "hold_out", wild)
    result = centile.compare(synthetic(120, 0, 2), ["mfp", "ols"], sizes=[50], folds=2, workers=1)
    assert result.ranking[["model", "failed"]].to_numpy().tolist() == [["ols", 0], ["mfp", 1]]
    for table in (result.metrics, result.learning):
        assert table.status.str.endswith("diverged").tolist() == [True, False, False, False]
        assert table.log_density.min() > -3


def test_a_curve_levels_off_only_well_before_its_end():
    sizes, errors = [100, 200, 390, 400], {"flat": [12, 10.05, 10, 10], "falling": [14, 12, 10, 10]}
    curves = pd.concat(
        pd.DataFrame({"model": name, "measure": "m", "size": sizes, "mae": mae, "rmse": mae})
        for name, mae in errors.items()
    ).reset_index(drop=True)
    found = levelling_off(curves.assign(log_density=-np.log(curves.mae)))
    assert found.loc["flat"].tolist() == [200, 200]
    assert found.loc["falling"].isna().all()


def test_the_tables_of_a_prediction_are_read_as_they_are(tmp_path):
    cohort = centile.synthetic_cohort(80, 1, 3, patients=40)
    scores = centile.fit(cohort, where="diagnosis=control", method="ols").score(cohort)
    found = centile.predict(scores, control="control", folds=2, repeats=3, permutations=3)
    for name, table in found.tables().items():
        centile.write(table, tmp_path / name)
        assert centile.read(tmp_path / name).shape == table.shape
