"""Ceilings, zeros, counts and bounds. All data here are synthetic."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, ndtr

import centile
from centile.data.ties import see
from centile.distributions.bounded import between
from centile.families import ALL_FAMILIES
from centile.families.intervals import Intervals

OPEN_SIDE = {"marks": -1, "lesion": 1, "plain": -1, "bleeds": 1, "percent": -1, "capped": -1}
RANGES = {"marks": (0, 40), "lesion": (0, np.inf), "bleeds": (0, np.inf), "percent": (0, 100)}


def people(n, seed, z=None, shift=0.0):
    """`z` is how far out in each measure's open tail everyone is."""
    rng = np.random.default_rng(seed)
    t = rng.random(n)
    u = {
        name: ndtr(rng.normal(shift * side, 1, n) if z is None else z * side + 0 * t)
        for name, side in OPEN_SIDE.items()
    }
    none, share = expit(0.6 - 2 * t), expit(2.4 - 1.5 * t)
    size = stats.gamma(2, scale=100 * np.exp(1.5 * t)).ppf(
        np.maximum(u["lesion"] - none, 0) / (1 - none)
    )
    return pd.DataFrame(
        {
            "age": 20 + 60 * t,
            "marks": np.clip(stats.norm(41 - 5 * t, 4).ppf(u["marks"]).round(), 0, 40),
            "lesion": size,
            "plain": stats.norm(900 - 90 * t, 60).ppf(u["plain"]),
            "bleeds": stats.nbinom(1.5, 1.5 / (1.5 + 0.6 * np.exp(2 * t))).ppf(u["bleeds"]),
            "percent": 100 * stats.beta(20 * share, 20 - 20 * share).ppf(u["percent"]),
            "capped": np.minimum(stats.norm(8, 3).ppf(u["capped"]), 10),
        }
    )


@pytest.fixture(scope="module")
def reference():
    return people(1500, 0)


@pytest.fixture(scope="module")
def model(reference):
    return centile.fit(reference)


@pytest.fixture(scope="module")
def scores(model):
    return model.score(people(6000, 1)).query("status == 'ok'")


@pytest.mark.parametrize("name", ["normal", "shash-centred"])
def test_the_interval_likelihood_and_its_derivatives(name):
    inner = ALL_FAMILIES[name]
    family, eta = Intervals(inner), np.array([0.3, -0.2, 0.25, -0.3])[: len(inner.links)]
    edges = np.array([-np.inf, -1.5, -0.4, 0.1, 0.2, 2.5, np.inf])
    y = np.column_stack([edges[:-1], edges[1:]])
    with np.errstate(all="ignore"):
        found = family.derivatives(y, list(eta))
        mass = np.diff(ndtr(inner.z(edges, list(eta))))
        assert_allclose(np.exp(found.log_density), mass)
        for k, step in enumerate(1e-6 * np.eye(len(eta))):
            up, down = (family.log_density(y, list(eta + side * step)) for side in (1, -1))
            assert_allclose(found.score[k], (up - down) / 2e-6, atol=1e-4)
    for (j, k), information in found.information.items():
        assert mass @ information == pytest.approx(
            mass @ (found.score[j] * found.score[k]), abs=1e-4
        )


@given(st.floats(-30, 30), st.floats(1e-3, 20), st.floats(0.01, 0.99))
def test_a_z_between_two_is_a_truncated_normal_quantile(low, width, share):
    z, _ = between(np.array(low), np.array(low + width), share)
    assert z == pytest.approx(stats.truncnorm(low, low + width).ppf(share), abs=1e-6)


@pytest.mark.parametrize("name", OPEN_SIDE)
def test_the_open_tail_is_calibrated_and_finds_disease(model, scores, name):
    own = scores[scores.measure == name]
    assert 0.013 < np.mean(OPEN_SIDE[name] * own.z > 1.96) < 0.037
    drawn = np.random.default_rng(0).uniform(own.tie_low, own.tie_high) / 100
    assert stats.kstest(drawn, "uniform").statistic < 0.04
    ill = model.score(people(200, 2, z=3), measures=name)
    assert np.mean(ill.p_above + ill.p_below > 0.5) > 0.9


def test_what_many_share_is_never_abnormal(scores):
    shared = scores.query(
        "measure == 'marks' and value == 40 or measure == 'lesion' and value == 0"
    )
    assert (shared.p_above + shared.p_below < 0.01).all()
    assert shared.value.between(shared.normal_low, shared.normal_high).all()
    assert_allclose(shared.centile, (shared.tie_low + shared.tie_high) / 2)
    assert_allclose(np.exp(shared.log_density), (shared.tie_high - shared.tie_low) / 100)
    assert scores.centile.between(scores.centile_low, scores.centile_high).all()


def test_probabilities_and_densities_add_up_to_one(model):
    marks = model.score(pd.DataFrame({"age": 50, "marks": range(41)}))
    assert np.exp(marks.log_density).sum() == pytest.approx(1)
    assert_allclose(marks.tie_low[1:], marks.tie_high[:-1])
    sizes = np.append(0, np.geomspace(1e-3, 2e4, 3000))
    density = np.exp(model.score(pd.DataFrame({"age": 50, "lesion": sizes})).log_density)
    assert density[0] + np.trapezoid(density[1:], sizes[1:]) == pytest.approx(1, abs=1e-3)


def test_counts_with_extra_zeros_get_a_hurdle():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.uniform(20, 80, 2000), "y": rng.poisson(7, 2000) * (rng.random(2000) < 0.6)}
    )
    model, counts = centile.fit(table), np.arange(40)
    found = np.exp(model.score(pd.DataFrame({"age": 50, "y": counts})).log_density)
    assert_allclose(found, np.bincount(table.y, minlength=40) / 2000, atol=0.02)
    assert found.sum() == pytest.approx(1)
    assert model.curves([30, 70], [50]).value.tolist() == [0, 7]


@pytest.mark.parametrize(("mean", "size"), [(0.08, 50), (30, 1)])
def test_rare_and_wide_counts_converge(mean, size):
    rng, age = np.random.default_rng(1), np.linspace(20, 80, 1000)
    draws = rng.negative_binomial(size, size / (size + mean * np.exp(age / 80)), (12, 1000))
    assert set(
        centile.fit(pd.DataFrame(draws.T).add_prefix("y").assign(age=age), guards=False)
        .summary()
        .status
    ) == {"ok"}


def test_an_unfitted_measure_takes_no_other_s_curves(reference):
    model = centile.fit(reference[["age", "marks"]].assign(flat=2.5))
    assert set(model.curves().measure) == {"marks"}


def test_curves_and_samples_keep_to_the_bounds(model):
    curves, sample = model.curves([0.1, 2.5, 50, 95, 99.9]), model.sample(2000)
    assert curves.value.between(curves.low, curves.high).all()
    assert (curves.groupby(["measure", "age"]).value.diff().dropna() >= 0).all()
    for name, span in RANGES.items():
        values = [*curves.loc[curves.measure == name, ["low", "high"]].stack(), *sample[name]]
        assert pd.Series(values).between(*span).all()
    assert (sample[["marks", "bleeds"]] % 1 == 0).all(axis=None)
    assert (sample.lesion == 0).mean() == pytest.approx(0.41, abs=0.05)


def test_mixing_changes_nothing_else(reference, model):
    assert model.measures == list(OPEN_SIDE) == list(model.summary().measure)
    few = reference[:3]
    assert list(model.score(few).measure) == list(OPEN_SIDE) * 3
    assert list(model.score(few, wide=True)) == ["row", "id", *OPEN_SIDE]
    alone = centile.fit(reference, measures="plain").score(few)
    assert "tie_low" not in alone
    assert_allclose(model.score(few, measures="plain").z, alone.z, atol=1e-9)
    model.save(file := io.BytesIO())
    assert_frame_equal(centile.load(file).score(few), model.score(few))
    assert any("marks: whole numbers" in note.text for note in centile.notes_of(model))


def test_a_new_site_is_adapted_to(model):
    def at_site(n, seed):
        return people(n, seed, shift=1.0).assign(site="new")

    found = model.adapt(at_site(150, 3)).score(at_site(2000, 4)).query("status == 'ok'")
    beyond = (
        (found.z * found.measure.map(OPEN_SIDE).astype(int) > 1.96).groupby(found.measure).mean()
    )
    assert len(beyond) == len(OPEN_SIDE)
    assert beyond.between(0.005, 0.055).all()


def test_controls_at_a_bound_say_little_of_a_site(model):
    controls = people(12, 5).assign(site="new", age=22.0, marks=40)
    error = (
        model.adapt(controls)
        .sites.query("site_adjustment == 'adapted'")
        .set_index("measure")
        .shift_se
    )
    assert error["marks"] > 1.5 * error["plain"]


def test_slips_spoil_nothing(reference, model):
    spoilt = reference.copy()
    spoilt.loc[:1, ["marks", "bleeds"]] = [[999, -99], [-99, 999]]
    again = centile.fit(spoilt, measures=["marks", "bleeds"])
    assert len(again.left_out) == 4
    assert_allclose(
        again.score(reference[:50]).z,
        model.score(reference[:50], measures=again.measures).z,
        atol=0.05,
    )
    assert set(again.score(spoilt[:2]).status) == {"implausible"}


@pytest.mark.parametrize("method", ["ols", "blr", "window-share"])
def test_other_methods_point_to_auto(reference, method):
    summary = centile.fit(reference, method=method).summary().set_index("measure")
    assert set(summary.status[["marks", "lesion", "bleeds", "capped"]]) == {"needs_auto"}
    assert set(summary.status[["plain", "percent"]]) == {"ok"}


def column(values, **options):
    return centile.fit(
        pd.DataFrame({"age": np.linspace(40, 85, len(values)), "x": values}), **options
    )


def z_of(model, values):
    return model.score(pd.DataFrame({"age": 60, "x": values})).z.to_numpy()


NORMAL = np.random.default_rng(0).normal(size=500)
MARKS = np.minimum((28 + 2 * NORMAL).round(), 30)


@pytest.mark.parametrize(("code", "every"), [(-9, 50), (-1, 100), (-99, 25), (99, 25), (31, 500)])
def test_codes_and_slips_do_not_hide_a_ceiling(code, every):
    spoilt = np.where(np.arange(500) % every, MARKS, code)
    model = column(spoilt)
    assert len(model.left_out) == 500 // every
    assert_allclose(z_of(model, [22, 25, 30]), z_of(column(MARKS), [22, 25, 30]), atol=0.1)


@pytest.mark.parametrize("decimals", [0, 1])
def test_marks_in_percent_are_still_marks(decimals):
    percent = column((MARKS / 0.3).round(decimals))
    assert_allclose(z_of(percent, [80, 90, 100]), z_of(column(MARKS), [24, 27, 30]), atol=0.1)


def test_a_patient_past_a_bound_that_was_only_seen_is_scored():
    cut = column(np.clip(4000 + 400 * NORMAL, 3250, 4750))
    assert_allclose(z_of(cut, [2400, 5600]), [-4, 4], atol=0.5)
    span = column(
        np.random.default_rng(0).permutation(np.repeat([5, 6, 7, 8, 9], [20, 28, 31, 18, 3]))
    )
    assert (np.diff(z_of(span, [2, 3, 4, 5, 6])) > 0).all()


def test_coarse_rounding_and_logged_lesions_fit():
    lesions = np.log(np.where(np.roll(NORMAL, 1) < -0.3, 0, np.exp(NORMAL / 2)) + 0.01)
    for values in ((2.53 + 0.08 * NORMAL).round(1), lesions):
        assert column(values).summary().status[0] == "ok"


@pytest.mark.parametrize(("name", "factor"), [("lesion", 1e-3), ("lesion", 1e3), ("percent", 0.01)])
def test_a_bounded_column_in_another_unit_gets_no_scores(model, name, factor):
    table = people(30, 7)
    found = model.score(table.assign(**{name: table[name] * factor})).query("value != 0")
    assert (found.status == "implausible").equals(found.measure == name)


def test_a_column_with_bounds_is_a_measure(cohort):
    table = cohort[:500].assign(MMSE=MARKS)
    assert centile.fit(table, bounds="MMSE=0:30").measures == [*centile.fit(table).measures, "MMSE"]


def test_declared_bounds(reference):
    table = reference[["age"]].assign(FA=reference.percent / 250 + 0.5)
    model = centile.fit(table, bounds="FA=0:1")
    assert model.summary().scale[0] == "logit"
    assert model.curves([1e-6, 100 - 1e-6]).high.between(0, 1).all()
    assert model.score(table[:2].assign(FA=[0.2, 1.2])).status.tolist() == ["ok", "implausible"]
    for bounds, cause in [
        ("FA=1:0", "Cannot read"),
        ("FA=1", "Cannot read"),
        ("MD=0:1", "not among the measures"),
        ({"FA": (None, 0.7)}, "outside its bounds"),
    ]:
        with pytest.raises(centile.InputError, match=cause):
            centile.fit(table, bounds=bounds)


@given(st.integers(0, 10**6), st.sampled_from([30, 200, 5000]), st.integers(2, 3))
def test_rounding_and_fillers_are_no_ties(seed, n, decimals):
    rng = np.random.default_rng(seed)
    thickness, volume = rng.normal(2.5, 0.15, n).round(decimals), rng.normal(4000, 400, n).round()
    assert not see(thickness, "lh_cuneus_thickness").anything
    assert not see(volume, "Left-Hippocampus").anything
    assert not see(np.where(rng.random(n) < 0.1, 0, volume), "roi").anything
    assert not see(rng.normal(100, 15, n).round(), "IQ").anything
