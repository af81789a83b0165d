"""Each fit's check of its own z-scores. All data are synthetic."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import centile
from centile.methods.self_check import CHECKS, age_groups, failed_checks


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 80, n)
    return pd.DataFrame({"age": age, "plain": 50 - age / 20 + rng.normal(size=n)}), rng


def with_humps(n, share, gap):
    table, rng = people(n)
    return table.assign(humps=60 + rng.normal(size=n) - gap * (rng.random(n) < share))


def failures(z, ages):
    return [
        {check for check, bad in zip(CHECKS, row, strict=True) if bad}
        for row in failed_checks(z, age_groups(ages))
    ]


def test_each_check_finds_its_own_fault():
    rng, ages = np.random.default_rng(0), np.linspace(20, 80, 2000)
    z = rng.normal(size=2000)
    faults = [z, np.maximum(z, -1.4), np.minimum(z, 1.4), z * np.where(ages < 35, 0.5, 1.1)]
    columns = np.column_stack([*faults, z * np.nan])
    columns[::3] = np.nan
    expected = [set(), {"lower tail"}, {"upper tail"}, {"spread across age"}, set()]
    assert failures(columns, ages) == expected


@pytest.mark.parametrize("n", [50, 200, 1000])
def test_standard_normal_z_passes(n):
    z = np.random.default_rng(n).normal(size=(n, 4000))
    assert sum(map(bool, failures(z, np.arange(n)))) < 4


@pytest.mark.parametrize("shape", [stats.t(5), stats.gamma(25), stats.logistic()])
def test_a_mildly_wrong_shape_passes_however_certain_it_is(shape):
    z = (shape.rvs((50_000, 2), random_state=0) - shape.mean()) / shape.std()
    assert stats.kstest(z[:, 0], "norm").pvalue < 1e-6
    assert not any(failures(z, np.arange(len(z))))


@pytest.mark.parametrize(
    ("n", "share", "gap"), [(150, 0.5, 8), (600, 0.35, 7), (600, 0.75, 9), (600, 0.17, 40)]
)
def test_two_humps_are_not_scored_and_spare_other_measures(n, share, gap):
    table = with_humps(n, share, gap)
    model = centile.fit(table)
    assert list(model.summary().status) == ["ok", "poor_fit"]
    assert "(poor_fit): humps" in model.info()
    scores = model.score(table).set_index("measure")
    assert set(scores.status["humps"]) == {"poor_fit"}
    assert scores.z["humps"].isna().all()
    alone = centile.fit(table, measures="plain").score(table)
    np.testing.assert_allclose(scores.z["plain"], alone.z, atol=1e-6)


def test_a_far_hump_counts_although_it_is_left_out_but_a_few_errors_do_not():
    assert centile.fit(with_humps(600, 0.16, 40)).summary().failed_checks[1] == "many outliers"
    few = centile.fit(with_humps(600, 0.05, 40)).summary()
    assert few.left_out[1] > 15
    assert few.status[1] == "ok"


def test_a_site_that_never_varies_is_no_second_hump():
    table, rng = people(400)
    table["site"] = rng.choice(list("abcd"), 400)
    table.loc[table.site == "a", "plain"] = 47.0
    summary = centile.fit(table[(table.site != "a") | (table.index % 2 == 0)]).summary()
    assert summary.left_out[0] > 0.12 * (summary.n[0] + summary.left_out[0])
    assert summary.status[0] == "ok"


def test_a_measure_that_the_sample_misses_is_checked_on_its_own_people():
    table = with_humps(12_000, 0.5, 8).sort_values("age", ignore_index=True)
    table.loc[table.index % 40 != 1, "humps"] = np.nan
    assert list(centile.fit(table, method="ols").summary().failed_checks != "") == [False, True]


@pytest.mark.parametrize("method", ["ols", "mfp", "dinga-2"])
def test_a_classical_method_scores_and_says_what_failed(method, tmp_path):
    table, rng = people(800)
    table["fan"] = 90 + np.exp(table.age / 25) * rng.normal(size=800) / 3
    model = centile.fit(table, method=method)
    (note,) = (note for note in model.notes if note.kind == "poor_fit")
    assert note.level == "warning"
    assert "fan (" in note.text
    assert "plain" not in note.text
    model.save(tmp_path / "model.centile")
    loaded = centile.load(tmp_path / "model.centile")
    assert note.text in loaded.info()
    assert ["spread across age" in text for text in loaded.summary().failed_checks] == [False, True]
    assert set(loaded.score(table).status) == {"ok"}
    assert set(centile.fit(table).summary().failed_checks) == {""}


def test_voxels_are_checked(tmp_path, caplog):
    table = with_humps(150, 0.5, 10).assign(scan=[f"{k}.nii" for k in range(150)])
    for name, values in zip(table.scan, table[["plain", "humps"]].to_numpy(), strict=True):
        nib.Nifti1Image(values.reshape(2, 1, 1), np.eye(4)).to_filename(tmp_path / name)
    table[["age", "scan"]].to_csv(tmp_path / "people.csv", index=False)
    for method, codes in (("auto", [1, 9]), ("ols", [1, 1])):
        model = centile.fit(tmp_path / "people.csv", images="scan", method=method)
        model.write_maps(tmp_path / method)
        (file,) = (tmp_path / method).glob("status.*")
        assert list(nib.load(file).get_fdata().ravel()) == codes
        assert ("own values of 1 voxel" in caplog.text) == (method == "ols")
