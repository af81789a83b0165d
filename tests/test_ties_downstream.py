"""Evaluation, groups, reports and harmonisation of a synthetic table that mixes all kinds."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr, ndtri

import centile
from centile.analysis.clinical.comparison import Comparison
from centile.analysis.clinical.score_set import read_scores
from centile.analysis.ties import ZRange
from centile.data.plain_names import plain_name

MEASURES = ["memory", "Left-Hippocampus", "lesions", "bleeds", "accuracy", "fluency"]
HEAVY = ["memory", "lesions", "bleeds"]


def mixed(n, seed):
    rng = np.random.default_rng(seed)
    t, site = rng.random(n), rng.integers(3, size=n)
    noise, mean = rng.standard_normal((4, n)) + 0.3 * (site - 1), expit(2.6 - 1.6 * t**2)
    columns = [
        np.clip(np.round(30.5 - 3 * t**2 + 2.2 * noise[0]), 0, 30),
        4300 - 500 * t**2 + 350 * noise[1],
        np.where(rng.random(n) < expit(0.85 - 2.25 * t), 0, np.exp(5 + 2 * t + 0.9 * noise[2])),
        rng.negative_binomial(1, 1 / (1 + 0.3 * np.exp(1.8 * t))),
        100 * rng.beta(18 * mean, 18 * (1 - mean)),
        5 * np.round(20 - 4 * t + 3 * noise[3]),
    ]
    people = {"id": [f"p{seed}x{k}" for k in range(n)], "age": 20 + 60 * t}
    people |= {"site": np.array(["A", "B", "C"])[site]}
    return pd.DataFrame(people | dict(zip(MEASURES, columns, strict=True)))


@pytest.fixture(scope="module")
def reference():
    return mixed(500, 1)


@pytest.fixture(scope="module")
def model(reference):
    return centile.fit(reference, workers=1)


def test_a_right_model_is_not_flagged_and_a_wrong_one_is(reference, model):
    new = mixed(600, 2)
    for found in centile.evaluate(reference, folds=3), centile.evaluate(new, model):
        assert found.metrics["measure"].tolist() == MEASURES
        assert not found.metrics["flagged"].any()
        assert found.metrics["z_sd"].between(0.9, 1.12).all()
        assert [chart.measure for chart in found.charts(HEAVY)] == HEAVY
    worse = centile.evaluate(new.assign(memory=new["memory"] - 1), model).metrics
    assert worse.loc[worse["flagged"], "measure"].tolist() == ["memory"]


def test_the_seed_fixes_the_draws_and_touches_only_ties(model):
    first, again, other = (centile.evaluate(mixed(50, 2), model, seed=k).z for k in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (np.abs(first - other) > 0).any(axis=0).tolist() == [1, 0, 1, 1, 0, 1]


def test_compare_judges_all_on_the_same_intervals_and_declining_is_no_failure(reference):
    table = reference.copy()
    table.loc[3, "fluency"], table.loc[4, "Left-Hippocampus"] = -99, 9000
    found = centile.compare(table, methods=["auto", "ols"], folds=3, workers=1)
    assert found.ranking["failed"].tolist() == [0, 0]
    assert found.unranked == HEAVY
    assert found.ranked(found.metrics)["status"].tolist() == ["ok"] * 6
    gross = found.left_out.query("reason == 'gross_error'")
    assert gross[["row", "column"]].values.tolist() == [[3, "fluency"], [4, "Left-Hippocampus"]]
    # Against a density, the probability of a step of five would be ahead by log(5).
    fluency = found.metrics.query("measure == 'fluency'")
    assert np.ptp(fluency["log_density"]) < 0.05
    assert fluency["msll"].abs().max() < 0.3
    with pytest.raises(centile.InputError, match="only the default method, auto"):
        centile.compare(table, methods=["ols"], measures=HEAVY, folds=2, workers=1)


def test_check_says_what_it_saw_and_suspects_no_shared_value(reference):
    found = centile.check(reference)
    assert "a ceiling of 30" in found.text
    assert "not fitted" not in found.text.lower()
    assert found.suspects.empty


def test_held_out_scores_keep_the_order_of_the_table(reference):
    scores = centile.cv_scores(reference[:200], measures=MEASURES[:3], workers=1)
    assert scores["measure"].tolist() == MEASURES[:3] * 200


def test_the_transformer_gives_each_measure_its_own_column(model):
    new, scorer = mixed(20, 2), centile.ZScorer(model=model)
    z = scorer.fit_transform(new)
    assert scorer.get_feature_names_out().tolist() == MEASURES
    np.testing.assert_allclose(z.ravel(), model.score(new)["z"].fillna(0))


def test_the_mean_of_a_tie_is_that_of_a_truncated_normal():
    low, high = np.array([[-np.inf, -1, 0.3, 7]]), np.array([[0.4, 0.5, np.inf, 8]])
    np.testing.assert_allclose(ZRange(low, high).mean(), stats.truncnorm.mean(low, high))


def at_a_floor(rng, people, share, measures=2_000):
    """The true scores of healthy people."""
    z, edge = rng.standard_normal((people, measures)), ndtri(share)
    return ZRange(np.where(z < edge, -np.inf, z), np.maximum(z, edge))


def compared(controls, group, names):
    low, high = (
        np.vstack(ends) for ends in ((controls.low, group.low), (controls.high, group.high))
    )
    row, shares = (
        np.repeat(np.arange(len(low)), len(names)),
        (ndtr(low.ravel()), ndtr(high.ravel())),
    )
    scores = pd.DataFrame({"row": row, "id": row + 1000, "measure": names * len(low)})
    scores = scores.assign(z=ndtri(np.mean(shares, axis=0)), dx=row >= len(controls.low))
    return centile.groups(
        scores.assign(tie_low=100 * shares[0], tie_high=100 * shares[1]), control=False
    )


@pytest.mark.parametrize(("people", "share", "usual"), [(8, 0.8, 0.8), (400, 0.2, 0.8)])
def test_shifts_hold_their_level(people, share, usual):
    rng = np.random.default_rng(0)
    group, controls = at_a_floor(rng, people, share), at_a_floor(rng, 400, usual)
    z = np.vstack([controls.mean(), group.mean()])
    scores = pd.DataFrame({"row": range(len(z)), "measure": "m", "z": 0.0})
    everyone = read_scores([scores.assign(id=scores["row"] + 1000)])
    p = Comparison(everyone, 1.0 * (scores["row"].to_numpy() >= 400), True).test(z, guarded=True)[
        "p"
    ]
    assert np.mean(p < 0.05) < 0.065
    assert np.mean(p < 0.005) < 0.01


def test_sides_with_unlike_ties_do_not_differ():
    rng = np.random.default_rng(0)
    names = [f"{side}-r{k}" for side in ("Left", "Right") for k in range(150)]
    # Among the patients alone, a floor hides the low values of the right side.
    shares = np.repeat([0.01, 0.6], 150)
    controls, group = at_a_floor(rng, 200, 0.01, 300), at_a_floor(rng, 300, shares, 300)
    sides = compared(controls, group, names).sides.query("status == 'ok'")
    assert sides["left_only_infranormal"].mean() > 5 > sides["right_only_infranormal"].max()
    assert max(np.mean(sides[name] < 0.05) for name in ("p", "p_infranormal")) < 0.06


def test_groups_never_count_a_shared_top_mark():
    """4% are at the top, so its middle is past centile 97.5."""
    z = np.random.default_rng(0).standard_normal(300)
    z[200:] += 1
    top = ndtr(z) > 0.96
    ends = {
        "tie_low": np.where(top, 96, 100 * ndtr(z)),
        "tie_high": np.where(top, 100, 100 * ndtr(z)),
    }
    scores = pd.DataFrame({"z": np.where(top, ndtri(0.98), z), "measure": "mark", **ends})
    scores = scores.assign(row=range(300), id=[f"p{k}" for k in range(300)], held_out=True)
    scores["dx"] = np.repeat(["HC", "P"], [200, 100])
    found = centile.groups(scores, group="dx", control="HC")
    assert top.sum() > 20
    assert found.people[["supranormal", "chance_supranormal"]].eq(0).all(axis=None)
    assert found.people["overall_centile"][top].max() < 96
    assert found.shifts["p"].item() < 1e-6
    assert found.shifts["shift"].item() == pytest.approx(1, abs=0.25)


def test_groups_of_a_mixed_table(model):
    table = mixed(260, 2).assign(dx=np.repeat(["HC", "P"], [200, 60]))
    table.loc[200:, "memory"] -= 3
    found = centile.groups(model.score(table), group="dx", control="HC")
    assert found.shifts.query("q < 0.01")["measure"].tolist() == ["memory"]
    assert found.ancova["measure"].tolist() == [name for name in MEASURES if name not in HEAVY]


def test_reports_never_call_a_shared_value_abnormal(model, tmp_path):
    person = mixed(1, 2).assign(age=25.0, memory=30, lesions=0, bleeds=0)
    # The middles of these ties are all beyond this threshold, and their inner edges are not.
    options = {"measures": HEAVY, "threshold": 45}
    assert not model.score(person, **options)["centile"].between(45, 55).any()
    centile.report(model, person, person="*", output=tmp_path / "person.html", **options)
    text = (tmp_path / "person.html").read_text(encoding="utf-8")
    assert "0 are under centile 45, and 0 over" in text
    assert re.search(r"30: centile \d+.100", text)
    assert "No findings" in text and not re.search('class="(out|found)', text)
    two = pd.concat([person, person.assign(id="another")])
    centile.report(model, two, output=tmp_path / "cohort.html", **options)
    text = (tmp_path / "cohort.html").read_text(encoding="utf-8")
    assert "0.0% of scores are under a z of -0.13, and 0.0% over" in text


def test_the_model_page_keeps_the_order_and_whole_numbers_are_steps(model, tmp_path):
    centile.report(model, output=tmp_path / "model.html")
    text = (tmp_path / "model.html").read_text(encoding="utf-8")
    assert re.findall("<figcaption><b>(.*?)</b>", text) == list(map(plain_name, MEASURES))
    axes = model.plot("bleeds").axes[0]
    assert {line.get_drawstyle() for line in axes.lines} == {"steps-mid"}
    assert any(re.fullmatch("5.(25|50)", label.get_text()) for label in axes.texts)


def test_harmonize_leaves_heavy_ties_and_keeps_bounds(reference, caplog):
    found = centile.harmonize(reference)
    pd.testing.assert_frame_equal(found[HEAVY], reference[HEAVY])
    assert found["accuracy"].between(0, 100).all()
    for name in ("Left-Hippocampus", "fluency"):
        before, after = (table.groupby("site")[name].mean().std() for table in (reference, found))
        assert after < before / 2
    assert "left as they are" in caplog.text
    assert not re.search("ols|auto", caplog.text)
    with pytest.raises(centile.InputError, match="nothing to harmonise"):
        centile.harmonize(reference, measures=HEAVY)


def test_a_bounded_measure_is_a_truth_and_a_tied_one_is_refused(model):
    study = centile.simulate(model=model, measure="accuracy", sizes=[300], repetitions=6, workers=1)
    assert np.nanmax(study.trials[0].curves) <= 100
    assert study.overall["e2_mae"].max() < 4
    for name in HEAVY:
        with pytest.raises(centile.InputError, match="share its values"):
            centile.power(model=model, measure=name)
