"""Focal and global scores, and cut-offs that few healthy people pass. The data are synthetic."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from samples import DK
from scipy import stats

import centile
from centile.methods.factors import Factors, conditional, fit_factors, product_sums
from centile.model.joint import learn_joint

NAMES = [f"{side}_{name}_thickness" for name in DK[:12] for side in ("lh", "rh")]
VENTRICLE = "Left-Lateral-Ventricle"


def people(n, seed, loss=0.0, shift=0.0):
    """A general factor, and one for each pair of regions. `loss` and `shift` are in SDs."""
    rng = np.random.default_rng(seed)
    pairs = rng.normal(size=(n, 12)).repeat(2, axis=1)
    z = 0.6 * rng.normal(size=(n, 1)) + 0.6 * pairs + 0.28**0.5 * rng.normal(size=(n, 24))
    age = rng.uniform(20, 80, n)
    table = pd.DataFrame(2.7 - age[:, None] / 200 + 0.1 * (z - loss + shift), columns=NAMES)
    return table.assign(age=age, **{VENTRICLE: 8000 * np.exp(rng.normal(0, 0.3, n))})


@pytest.fixture(scope="module")
def model():
    return centile.fit(people(700, 0))


@pytest.fixture(scope="module")
def healthy():
    return people(2500, 1)


@given(st.integers(0, 10**6))
def test_missing_measures_are_dropped_exactly(seed):
    rng = np.random.default_rng(seed)
    factors = Factors(rng.normal(size=(9, 3)), rng.uniform(0.2, 1, 9))
    z = np.where(rng.random((6, 9)) < 0.3, np.nan, rng.uniform(-3, 3, (6, 9)))
    found, whole = (
        conditional(factors, z),
        factors.loadings @ factors.loadings.T + np.diag(factors.unique),
    )
    for row, focal, distance in zip(z, *found, strict=True):
        has = ~np.isnan(row)
        precision = np.linalg.inv(whole[np.ix_(has, has)])
        assert_allclose(focal[has], precision @ row[has] / np.sqrt(np.diag(precision)), atol=1e-9)
        assert distance == pytest.approx(row[has] @ precision @ row[has], abs=1e-9)


@pytest.mark.parametrize("missing", [0.2, 0.4])
def test_the_factors_are_recovered_through_missing_cells(missing):
    rng = np.random.default_rng(0)
    loadings = rng.uniform(-0.6, 0.6, (15, 2))
    truth = loadings @ loadings.T + np.diag(1 - (loadings**2).sum(axis=1))
    z = rng.multivariate_normal(np.zeros(15), truth, 20_000)
    z[rng.random(z.shape) < missing] = np.nan
    found = fit_factors(z, product_sums(z), 2)
    assert_allclose(found.loadings @ found.loadings.T + np.diag(found.unique), truth, atol=0.03)


@pytest.mark.parametrize("measures", [None, NAMES[:2], NAMES[0]])
def test_few_healthy_people_have_a_finding(model, healthy, measures):
    found = model.findings(healthy, measures=measures)
    assert 0.02 < found.finding.mean() < 0.07
    assert found.global_z.std() == pytest.approx(1, abs=0.08)
    assert stats.kstest(found.overall_centile.dropna() / 100, "uniform").statistic < 0.09


def test_missing_cells_leave_the_rates_as_they_are(model, healthy):
    holes = np.random.default_rng(0).random((len(healthy), len(NAMES))) < 0.4
    table = healthy.assign(**healthy[NAMES].mask(holes))
    assert 0.02 < model.findings(table).finding.mean() < 0.07
    assert model.score(table, focal=True).z_focal.std() == pytest.approx(1, abs=0.06)


def test_a_focal_loss_is_found_more_often_and_asking_narrowly_helps(model):
    ill = people(300, 2, loss=2.5 * (np.arange(24) == 4))
    scores = model.score(ill, focal=True, measures=NAMES[4])
    assert (scores.z_focal < -2.58).mean() > (scores.z < -2.58).mean() + 0.2
    assert_allclose(scores.z_focal, model.score(ill, focal=True).z_focal[4::25])
    wide, narrow = (
        model.findings(ill, measures=m).regions.str.contains(NAMES[4]) for m in (None, NAMES[4:6])
    )
    assert narrow.mean() > wide.mean() + 0.15 > 0.5


def test_a_loss_does_not_make_its_partner_a_finding(model):
    ill = people(300, 8, loss=5 * (np.arange(24) == 4))
    partner = model.findings(ill).regions.str.contains(NAMES[5])
    assert model.score(ill, measures=NAMES[5]).z[partner].abs().gt(1.95).all()
    assert partner.mean() < 0.04


def test_loss_everywhere_is_negative_whichever_way_a_measure_goes(model):
    ill = people(300, 3, loss=1.5)
    found = model.findings(ill)
    assert (found.global_z < -1.645).mean() > 0.6
    swollen = model.findings(ill.assign(**{VENTRICLE: 25_000}))
    assert (swollen.global_z < found.global_z).all()
    assert (swollen.global_z_volume < -2).all()


def test_new_sites_do_not_raise_false_alarms(model):
    rng = np.random.default_rng(0)
    sites = [
        people(40, 10 + k, shift=0.45 * (rng.normal() + rng.normal(size=24))).assign(site=f"s{k}")
        for k in range(25)
    ]
    controls, others = (
        pd.concat([site[part] for site in sites]) for part in (slice(10), slice(10, None))
    )
    assert model.adapt(controls).findings(others).finding.mean() < 0.08
    assert model.findings(others, new_sites="population").finding.mean() < 0.08


def test_a_model_with_no_correlations_is_cautious(model, healthy):
    bare = centile.Model([replace(each, joint=None) for each in model.submodels])
    found = bare.findings(healthy)
    assert found.finding.mean() < 0.05
    assert found.overall_centile.isna().all()
    assert bare.findings(people(50, 4, loss=7 * (np.arange(24) == 0))).finding.all()
    small = centile.fit(people(30, 5))
    assert "joint" in {note.kind for note in centile.notes_of(small)}


def test_a_scan_with_no_score_has_no_verdict_and_a_file_keeps_it_all(model):
    table = people(3, 6).assign(age=[40, 200, 50])
    found = model.findings(table)
    assert found.finding.isna().tolist() == [False, True, False]
    model.save(file := io.BytesIO())
    assert_frame_equal(centile.load(file).findings(table), found)


def test_combined_and_tied_measures_share_the_false_alarms(healthy):
    def with_counts(table, seed):
        return table.assign(bleeds=np.random.default_rng(seed).poisson(0.7, len(table)))

    reference = with_counts(people(500, 7), 0)
    parts = (centile.fit(reference, measures=m) for m in (NAMES[::2], [*NAMES[1::2], "bleeds"]))
    both = centile.combine(*parts)
    assert both.findings(with_counts(healthy, 1)).finding.mean() < 0.07
    assert both.findings(healthy[:20].assign(bleeds=12)).regions.str.contains("bleeds").all()


def test_totals_are_judged_by_z_alone():
    def with_total(table):
        return table.assign(lh_MeanThickness_thickness=table[NAMES[::2]].mean(axis=1))

    model, new = centile.fit(with_total(people(400, 2))), with_total(people(400, 3))
    # Another release of FreeSurfer weights the mean a little differently.
    new["lh_MeanThickness_thickness"] += np.random.default_rng(0).normal(0, 0.04, len(new))
    assert model.findings(new).finding.mean() < 0.09
    focal = model.score(new, focal=True).groupby("measure", observed=True).z_focal.count()
    assert list(focal.index[focal == 0]) == ["lh_MeanThickness_thickness"]


def test_measures_never_seen_together_are_not_taken_as_unrelated(healthy):
    reference = people(600, 4)
    reference.loc[:299, NAMES[:12]] = reference.loc[300:, NAMES[12:]] = np.nan
    assert centile.fit(reference).findings(healthy).global_z_thickness.std() < 1.1


def test_cohorts_with_different_measures_give_sound_factors():
    """Only 30 people have both halves, so the pairs' correlations fit no one set of people."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.25, (80, 8)) + np.eye(8)[0]
    z = rng.normal(size=(1200, 8)) @ loadings.T + rng.normal(0, 0.4, (1200, 80))
    reference, new = np.split(z / z.std(axis=0), 2)
    reference[30:400, :40] = reference[400:, 40:] = np.nan
    joint = learn_joint(np.asfortranarray(reference), [f"m{k}" for k in range(80)])
    focal = conditional(joint.factors, new).focal / joint.focal_scale
    assert focal.std() == pytest.approx(1, abs=0.08)


def test_an_implausible_value_does_not_clear_a_scan(model, healthy):
    clear = healthy[:20][~model.findings(healthy[:20]).finding.to_numpy()][:2].copy()
    clear.iloc[0, 0] = 0
    assert model.findings(clear).finding.isna().tolist() == [True, False]
