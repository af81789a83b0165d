"""The default model against known truths, and on real cohorts."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import centile


def truth(age):
    years = age - 65
    bend = years * special.expit(years / 10)
    return stats.norm(6000 - 70 * bend + 20 * years, 200 + 5 * bend + years)


def repetitions(n, count, seed=0):
    rng = np.random.default_rng(seed)
    age = 45 + 35 * rng.beta(2.4, 2.5, n)
    return pd.DataFrame(truth(age).rvs((count, n), rng).T).add_prefix("run").assign(age=age)


@pytest.mark.parametrize("n", [50, 100, 500])
def test_converges_on_every_sample(n):
    assert set(centile.fit(repetitions(n, 1000)).summary().status) == {"ok"}


@pytest.mark.parametrize("n", [60, 600])
def test_new_people_are_calibrated_and_intervals_cover(n):
    model, new = centile.fit(repetitions(n, 300)), repetitions(400, 300, seed=1)
    scores = model.score(new).query("status == 'ok'")
    true = 100 * truth(new.age.to_numpy()[scores.row]).cdf(scores.value)
    assert 0.7 < 100 * (scores.centile < 1).mean() < 1.3
    assert 0.7 < 100 * (scores.centile > 99).mean() < 1.3
    assert 0.93 < ((scores.centile_low < true) & (true < scores.centile_high)).mean() < 0.975


@pytest.mark.parametrize("n", [60, 600])
def test_p_below_is_the_chance_of_being_below(n):
    model, rng = centile.fit(repetitions(n, 300)), np.random.default_rng(2)
    age, true_z = rng.uniform(52, 73, 200), rng.uniform(-4, 0, (300, 200))
    patients = pd.DataFrame(truth(age).ppf(special.ndtr(true_z)).T).add_prefix("run")
    p_below = model.score(patients.assign(age=age)).p_below
    for low, high in [(0.02, 0.3), (0.3, 0.7), (0.7, 0.98)]:
        chosen = p_below.between(low, high)
        share = np.mean(true_z.T.ravel()[chosen] < -1.96)
        assert share == pytest.approx(p_below[chosen].mean(), abs=0.08)


@pytest.mark.parametrize("options", [{}, {"family": "bct"}, {"family": "shash"}])
def test_density_curves_and_scores_are_one_map(options):
    table = repetitions(150, 1).assign(run0=lambda t: np.exp(t.run0 / 500))
    model = centile.fit(table, **options)
    curves = model.curves(np.linspace(1, 99, 981), [60])
    scores = model.score(curves.rename(columns={"value": "run0"}))
    np.testing.assert_allclose(scores.centile, curves.centile, atol=1e-7)
    assert integrate.simpson(np.exp(scores.log_density), x=curves.value) == pytest.approx(
        0.98, 1e-4
    )
    at_threshold = model.score(
        model.curves([10], [60]).rename(columns={"value": "run0"}), threshold=10
    )
    assert at_threshold.p_below[0] == pytest.approx(0.5, abs=0.2)


def test_intervals_match_the_textbook_for_a_normal_mean():
    table = pd.DataFrame({"age": 30.0, "y": np.random.default_rng(0).normal(size=400)})
    scores = centile.fit(table, family="normal", mu="1").score(table)
    error = np.sqrt(1 / 400 + scores.z**2 / 800)
    np.testing.assert_allclose(
        scores.centile_low, 100 * special.ndtr(scores.z - 1.96 * error), 1e-3
    )
    np.testing.assert_allclose(scores.p_above, special.ndtr((scores.z - 1.96) / error), atol=1e-3)


def test_heavy_tails_are_modelled_and_not_trimmed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(20, 80, 20_000), "y": rng.standard_t(6, 20_000)})
    model = centile.fit(table)
    assert len(model.left_out) <= 10
    true = 100 * stats.t(6).cdf(model.curves([1, 99], [50]).value)
    np.testing.assert_allclose(true, [1, 99], atol=0.3)


def test_held_out_density_on_fcon1000(shared, fcon1000):
    peer = pd.read_csv(shared / "reference/pcntoolkit_fcon1000.csv")
    test = np.arange(len(fcon1000)) % 5 == 0
    scores = centile.fit(fcon1000[~test], measures=peer.measure.unique()).score(fcon1000[test])
    assert scores.query("status != 'ok'").row.nunique() <= 1
    assert scores.log_density.mean() > -5.09


@pytest.mark.parametrize(("name", "most"), [("fcon1000", 1.6), ("abide_controls", 1.8)])
def test_outer_centiles_in_cross_validation(request, name, most):
    table = request.getfixturevalue(name)
    fold = np.random.default_rng(0).permutation(len(table)) % 5
    codes = {code: code for code in table.filter(regex="(?i)^sex$").iloc[:, 0].unique().tolist()}
    centiles = pd.concat(
        centile.fit(table[fold != k], measures="*_thickness")
        .score(table[fold == k], sex_codes=codes)
        .centile
        for k in range(5)
    )
    assert centiles.notna().mean() > 0.99
    assert 0.6 < 100 * (centiles < 1).sum() / centiles.count() < most
    assert 0.6 < 100 * (centiles > 99).sum() / centiles.count() < most


@pytest.mark.parametrize("n", [50, 100])
def test_small_samples_from_many_sites(fcon1000, n):
    """A few people at each site must not let the spread collapse around them."""
    reference = fcon1000.sample(n, random_state=3)
    model = centile.fit(reference, measures="lh_G_*")
    assert set(model.summary().status) == {"ok"}
    assert 0.9 < model.score(fcon1000.drop(reference.index)).z.std() < 1.1


@pytest.mark.parametrize("family", ["normal", "shash", "shasho2", "bct", None])
def test_rough_z_is_close_to_z_however_large_the_units(cohort, family):
    table = cohort.assign(
        y=1e9 + cohort["Left-Thalamus"] if family != "bct" else cohort["Left-Thalamus"]
    )
    model = centile.fit(table, measures="y", family=family, sex="none", site="none")
    norm = model.submodels[0].predict({"age": table.age.to_numpy()}, np.arange(1), uncertain=False)
    y = table[["y"]].to_numpy()
    rough = norm.map(lambda tile, y: [tile.rough_z(y)], 1, y)[0]
    np.testing.assert_allclose(rough, norm.fitted_z(y), atol=1e-4)
