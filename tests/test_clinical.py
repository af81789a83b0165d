import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from statsmodels.stats.multitest import multipletests

import centile
from centile.analysis.clinical.learners import Fold, auc
from centile.analysis.clinical.statistics import dunnett_p
from centile.analysis.clinical.whole_person import overall_centiles
from centile.cli import main
from centile.data.sides import side_pairs


def correlated(rng, people, measures):
    return 0.6 * rng.standard_normal((people, 1)) + 0.8 * rng.standard_normal((people, measures))


def as_scores(z, names=None, **columns):
    people, measures = z.shape
    names = names or [f"m{k}" for k in range(measures)]
    row = np.repeat(np.arange(people), measures)
    table = pd.DataFrame({"row": row, "id": row + 1000, "measure": names * people, "z": z.ravel()})
    own = {name: np.asarray(values)[row] for name, values in columns.items()}
    return table.assign(value=10 + table.z, held_out=True, **own)


def test_tests_agree_with_scipy_and_statsmodels():
    rng, dx = np.random.default_rng(0), np.repeat(["hc", "a", "b"], [120, 50, 40])
    z, mood = correlated(rng, 210, 4), rng.normal(size=210)
    z[dx == "a", 0] -= 1.2
    z[125, 0] = np.nan
    names = ["Left-x", "Right-x", "lh_y", "rh_y"]
    result = centile.groups(as_scores(z, names, dx=dx, mood=mood), control="HC", clinical="mood")
    a, hc = z[dx == "a"], z[dx == "hc"]
    shifts, welch = (
        result.shifts.query("group == 'a'"),
        stats.ttest_ind(a, hc, equal_var=False, nan_policy="omit"),
    )
    assert shifts.t.tolist() == pytest.approx(welch.statistic)
    # The df is Welch's, or less.
    assert shifts.p.tolist() == pytest.approx(welch.pvalue, abs=1e-3)
    assert shifts.low.tolist() == pytest.approx(welch.confidence_interval().low, abs=2e-3)
    assert shifts.q.tolist() == pytest.approx(multipletests(shifts.p, method="fdr_bh")[1])
    low, usual = np.sum(a[:, 0] < -1.96), np.sum(hc[:, 0] < -1.96)
    fisher = stats.fisher_exact([[low, 49 - low], [usual, 120 - usual]]).pvalue
    assert result.extremes.query("group == 'a'").p_infranormal.iloc[0] == pytest.approx(fisher)
    sides = result.sides.query("group == 'a'").iloc[1]
    welch = stats.ttest_ind(a[:, 2] - a[:, 3], hc[:, 2] - hc[:, 3], equal_var=False)
    assert sides.p == pytest.approx(welch.pvalue, abs=1e-3)
    assert sides.left_only_infranormal == np.sum((a[:, 2] < -1.96) & (a[:, 3] >= -1.96))
    found = result.correlations.query("group == 'a'").iloc[1]
    assert [found.r, found.adjusted_r] == pytest.approx(
        [stats.pearsonr(a[:, 1], mood[dx == "a"])[0]] * 2
    )


def test_dunnett_agrees_with_scipy():
    rng = np.random.default_rng(1)
    control, *others = (
        rng.normal(mean, 1, n) for mean, n in ((0, 20), (0.7, 12), (0.4, 30), (0, 9))
    )
    theirs = stats.dunnett(*others, control=control, random_state=0)
    covariance = 1 / 20 + np.diag([1 / len(own) for own in others])
    assert dunnett_p(theirs.statistic, covariance, 67) == pytest.approx(theirs.pvalue, abs=2e-3)


def test_shuffled_labels_give_uniform_p_and_chance_is_right():
    rng = np.random.default_rng(2)
    dx = rng.permutation(np.arange(500) < 200)
    result = centile.groups(as_scores(rng.standard_normal((500, 300)), dx=dx), control=False)
    assert stats.kstest(result.shifts.p, "uniform").pvalue > 0.01
    summary = centile.groups(
        as_scores(correlated(rng, 2000, 22), dx=np.arange(2000) % 2), control=0
    ).summary
    assert summary.chance_any_infranormal[0] == pytest.approx(
        summary.percent_any_infranormal.mean(), abs=3
    )
    assert summary.chance_any_infranormal[0] < 100 * (1 - 0.975**22) - 5


def test_a_group_at_one_small_site_is_named_and_not_overtrusted(caplog):
    reference = centile.synthetic_cohort(900, 6, 60, seed=1).assign(dx="control")
    reference.loc[800:, "site"], reference.loc[815:, "dx"] = "small", "patient"
    options = {"where": {"dx": "control"}, "method": "ols"}
    scores = [
        centile.fit(reference, **options).score(reference),
        centile.cv_scores(reference, **options),
    ]
    result = centile.groups(scores, control="control")
    assert "confounded with site: small" in caplog.text
    assert np.mean(result.shifts.p < 0.05) < 0.15
    assert result.scores.held_out.sum() == np.sum(result.groups.codes == 0) > 805


def test_the_overall_centile_is_uniform_in_new_controls():
    rng, centiles = np.random.default_rng(3), []
    for _ in range(15):
        z = correlated(rng, 260, 80) * rng.lognormal(0, 0.15, (260, 1))
        z[rng.random(z.shape) < 0.03] = np.nan
        centiles.append(overall_centiles(z[:60], z[60:])[1])
    assert np.quantile(centiles, [0.1, 0.5, 0.9]) == pytest.approx([10, 50, 90], abs=4)
    assert np.median(overall_centiles(z[:60], z[60:] + 2 * (-1) ** np.arange(80))[1]) > 98


@pytest.mark.parametrize(("people", "measures"), [(100, 150), (200, 20)])
def test_learners_agree_with_scikit_learn(people, measures):
    rng = np.random.default_rng(4)
    x, training = 50 + 3 * correlated(rng, people, measures), np.arange(people) % 4 > 0
    signs, fold = (
        np.sign(x[:, :3] - 51 + rng.normal(0, 4, (people, 3))),
        Fold(x, training, ~training),
    )
    ours = fold.svc(signs[training])
    for k, y in enumerate(signs.T):
        svc = make_pipeline(
            StandardScaler(), SVC(kernel="linear", tol=1e-6, class_weight="balanced")
        ).fit(x[training], y[training])
        theirs = svc.decision_function(x[~training])
        assert np.ptp(ours[:, k] - theirs) < 0.03
        assert auc(ours, signs[~training])[k] == pytest.approx(
            roc_auc_score(y[~training], theirs), abs=0.005
        )
    ridge = make_pipeline(StandardScaler(), PCA(10, svd_solver="full"), Ridge()).fit(
        x[training], signs[training]
    )
    assert fold.ridge(signs[training], 10) == pytest.approx(ridge.predict(x[~training]))


def test_prediction_finds_a_signal_and_only_that(tmp_path):
    rng, dx = np.random.default_rng(5), np.arange(120) % 2
    z, noise = correlated(rng, 120, 30), correlated(rng, 120, 30)
    z[dx == 1, :5] -= 1.2
    scores = as_scores(z, dx=dx, mood=z.mean(axis=1)).assign(value=noise.ravel())
    centile.write(scores, tmp_path / "a.csv")
    centile.write(scores.assign(z=noise.ravel())[::-1], tmp_path / "b.csv")
    options = (
        "--control 0 --symptoms mood --repeats 5 --permutations 99 --versus"
        f" other={tmp_path / 'b.csv'}"
    )
    assert main(["predict", str(tmp_path / "a.csv"), "-o", str(tmp_path), *options.split()]) == 0
    results = pd.read_csv(tmp_path / "results.csv").set_index(["metric", "features"])
    assert results.value["auc", "z-scores"] > 0.85
    assert results.value["auc", "other"] == pytest.approx(results.value["auc", "raw values"])
    assert results.chance["auc"].tolist() == pytest.approx([0.5] * 3, abs=0.03)
    assert (results.xs("z-scores", level=1)[["p", "p_against_raw"]] == 0.01).all(axis=None)
    assert (results.xs("other", level=1).p > 0.05).all()


def test_permutation_p_is_not_too_small_without_a_signal():
    p = []
    for rng in map(np.random.default_rng, range(30)):
        scores = as_scores(correlated(rng, 40, 30), dx=np.arange(40) % 2).drop(columns="value")
        p.append(
            centile.predict(scores, control=0, repeats=1, permutations=39, workers=1).results.p[0]
        )
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_sides_are_paired_across_spellings():
    names = (
        "Left-Thalamus-Proper Rthal lh_cuneus_area rh_cuneus_area rh_cuneus_thickness tract_L"
        " tract_R Left-AV Right-AV"
    )
    found = [(pair.left, pair.right) for pair in side_pairs(names.split())]
    assert found == [
        ("Left-Thalamus-Proper", "Rthal"),
        ("lh_cuneus_area", "rh_cuneus_area"),
        ("tract_L", "tract_R"),
        ("Left-AV", "Right-AV"),
    ]


def test_laterality_is_a_measure_like_any_other(tmp_path):
    table = centile.synthetic_cohort(400, 3, ["Left-Thalamus", "Right-Thalamus", "CSF"])
    centile.fit(table, laterality=True, bilateral=True, cv_scores=tmp_path / "cv.csv").save(
        tmp_path / "m"
    )
    left, right = table["Left-Thalamus"], table["Right-Thalamus"]
    by_hand = table.assign(a=(left - right) / (left + right), b=left + right)
    expected = centile.fit(by_hand, measures=["a", "b"]).score(by_hand, wide=True)
    renamed = table.rename(columns={"Left-Thalamus": "Lthal", "Right-Thalamus": "Rthal"})
    found = centile.load(tmp_path / "m").score(renamed, wide=True)
    assert found[["LI(Thalamus)", "Sum(Thalamus)"]].to_numpy() == pytest.approx(
        expected[["a", "b"]].to_numpy(), abs=1e-6
    )
    assert pd.read_csv(tmp_path / "cv.csv").measure.nunique() == 6


def test_scores_carry_the_other_columns(cohort):
    scores = centile.fit(cohort, measures="Left-*").score(
        cohort[:2].assign(mood=[3, 4], status="ill")
    )
    assert scores.mood.tolist() == [3, 3, 4, 4]
    assert set(scores.input_status) == {"ill"}
    assert "Right-Amygdala" not in scores


def test_bad_scores_are_named():
    scores = as_scores(np.zeros((6, 2)), dx=[0, 0, 0, 1, 1, 1])
    for table, options, cause in [
        (scores.drop(columns="measure"), {}, "without --wide"),
        (scores, {"control": "hc"}, "Nobody has dx=hc"),
        (scores, {"group": "arm"}, "no column 'arm'"),
        (scores.assign(dx=0), {}, "needs 2 to"),
        (pd.concat([scores, scores]), {}, "more than once"),
    ]:
        with pytest.raises(centile.InputError, match=cause):
            centile.groups(table, **{"control": 0} | options)


def test_a_few_patients_among_many_controls_are_still_told_apart():
    rng, dx = np.random.default_rng(6), np.arange(630) >= 600
    z = correlated(rng, 630, 4) - np.outer(dx, [1.5, 1.5, 0, 0])
    assert (
        centile.predict(
            as_scores(z, dx=dx), control=False, repeats=2, permutations=0
        ).results.value.min()
        > 0.85
    )


@pytest.mark.parametrize("ids", [None, "from 1"])
def test_files_that_number_their_people_alike_keep_everyone(ids):
    table = centile.synthetic_cohort(200, 1, 2, patients=100).drop(columns="id")
    table["age"] = np.random.default_rng(0).integers(18, 22, 300)
    controls, patients = (
        own.assign(id=range(1, len(own) + 1)) if ids else own for own in (table[:200], table[200:])
    )
    model = centile.fit(controls, measures="region*")
    scores = [centile.cv_scores(controls, measures=f"region{k}") for k in (0, 1)]
    result = centile.groups([*scores, model.score(patients)], control="control")
    assert result.summary.n.tolist() == [200, 100]
    assert result.shifts["shift"].notna().all()


def test_the_ancova_sees_ages_and_sexes_as_the_model_did():
    table = centile.synthetic_cohort(300, 3, ["Left-Hippocampus"], patients=60)
    model, patients = centile.fit(table[:300]), table[300:]
    recoded = patients.assign(age=12 * patients.age, sex=patients.sex.map({"F": 2, "M": 1}))
    controls, odd = (
        centile.cv_scores(table[:300]),
        model.score(recoded, age_unit="months", sex_codes="1=M,2=F"),
    )
    a, b = (
        centile.groups([controls, own], control="control", covariates=[]).ancova
        for own in (model.score(patients), odd)
    )
    pd.testing.assert_frame_equal(a, b)


def test_scores_in_a_spreadsheets_spelling(tmp_path):
    table = centile.synthetic_cohort(60, 1, 3, patients=20)
    scores, path = centile.fit(table[:60], method="ols").score(table), tmp_path / "s.csv"
    expected = centile.groups(scores, control="control").shifts["shift"].to_numpy()
    signed = scores.z.astype(str).str.replace("-", "\u2212")
    scores.assign(z=signed).rename(columns=str.upper).to_csv(path, index=False)
    assert centile.groups(path, control="control").shifts["shift"].to_numpy() == pytest.approx(
        expected
    )
    bracketed = scores.assign(z=[f"({-z})" if z < 0 else str(z) for z in scores.z])
    with pytest.raises(centile.InputError, match="not plain numbers"):
        centile.groups(bracketed, control="control")


def test_every_pair_gets_an_index_but_not_from_a_positive_family():
    names = [f"{side}_G_oc-temp_med-Lingual_thickness" for side in ("lh", "rh")]
    table = centile.synthetic_cohort(200, 1, 2)
    table = table.rename(columns=dict(zip(table.filter(like="region"), names, strict=True)))
    table[names[1]] *= table[names[0]].median() / table[names[1]].median()
    for method, status in [("auto", "ok"), ("lms", "not_positive")]:
        summary = centile.fit(table, method=method, laterality=True).summary()
        assert summary.query("measure.str.startswith('LI(')").status.tolist() == [status]
