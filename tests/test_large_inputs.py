"""The paths that only large inputs take give what the plain ones do. Limits are lowered here."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import centile
from centile.analysis.clinical import learners, margin
from centile.analysis.clinical.statistics import benjamini_hochberg
from centile.analysis.clinical.whole_person import shrunk_correlation
from centile.cli import main
from centile.io.packing import packed, unpacked
from centile.model.dependence import shape_p


@pytest.fixture(scope="module")
def mixed():
    """Synthetic, with a tied measure between continuous ones."""
    table = centile.synthetic_cohort(200, 3, 4, seed=3)
    table["region1"] = (table.region1 / table.region1.std()).round()
    table.loc[::7, "region2"] = np.nan
    return table, centile.fit(table)


@pytest.mark.parametrize("near", [margin.rows_near, lambda rows, features: 3])
def test_an_svc_on_many_rows_is_finished_exactly(monkeypatch, near):
    monkeypatch.setattr(learners, "MAX_STEPS", 10)
    monkeypatch.setattr(margin, "rows_near", near)
    rng, training = np.random.default_rng(2), np.arange(700) < 600
    x = rng.standard_t(5, (700, 8))
    signs = np.sign(x[:, :2] + rng.normal(-2, 2, (700, 2)))[training]
    fold = learners.Fold(x, training, ~training)
    ours, scaled = fold.svc(signs), StandardScaler().fit(x[training]).transform(x)
    assert fold.converged
    for k, y in enumerate(signs.T):
        svc = SVC(kernel="linear", tol=1e-6, class_weight="balanced").fit(scaled[training], y)
        assert np.ptp(ours[:, k] - svc.decision_function(scaled[~training])) < 0.01


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "parquet", "xlsx"])
def test_scores_written_in_runs_are_the_whole_table(mixed, tmp_path, monkeypatch, ending):
    monkeypatch.setattr("centile.model.scoring.SCORED_AT_ONCE", 30)
    monkeypatch.setattr("centile.model.scoring.WRITTEN_AT_ONCE", 12)
    monkeypatch.chdir(tmp_path)
    table, model = mixed[0][:15].assign(remark=["fine"] * 14 + ['a "b", c']), mixed[1]
    model.save("m")
    table.to_parquet("t.parquet")
    assert main(f"score m t.parquet --focal -o runs.{ending}".split()) == 0
    model.score(table, focal=True, output=f"whole.{ending}")
    assert_frame_equal(centile.read(f"runs.{ending}"), centile.read(f"whole.{ending}"))


def test_a_models_parts_give_together_what_they_give_alone(mixed):
    table, model = mixed
    together = model.score(table)
    assert together.measure[:5].tolist() == ["icv", *(f"region{k}" for k in range(4))]
    for name in ("region1", "region2"):
        alone = model.score(table[table.columns.drop(set(model.measures) - {name})], measures=name)
        own = together[together.measure == name].reset_index(drop=True)
        assert_frame_equal(own[alone.columns], alone)
    assert own.tie_low.equals(own.centile)


def test_a_table_whose_lines_are_very_long_is_read():
    values = np.random.default_rng(0).normal(size=(3, 500))
    table = pd.DataFrame(values).add_prefix("v" * 300).assign(id=list("abc"))
    assert_frame_equal(centile.read(io.StringIO(table.to_csv(index=False))), table)


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_columns_read_in_batches_are_the_same(mixed, tmp_path, monkeypatch, write):
    table = mixed[0].assign(count=pd.array([1, None] * 100, "Int64")).set_index("id")
    write(table, path := tmp_path / "table")
    at_once = centile.read(path)
    for module in ("tables", "delimited"):
        monkeypatch.setattr(f"centile.io.{module}.COLUMNS_AT_ONCE", 2)
    assert_frame_equal(centile.read(path), at_once)


def test_packing_loses_nothing():
    square = np.random.default_rng(0).normal(size=(10, 15, 15))
    for array, smaller in [(square + square.mT, True), (square, False), (square > 0, True)]:
        stored, keys = packed(array)
        assert (stored.nbytes < 0.6 * array.nbytes) == smaller
        assert np.array_equal(unpacked(stored, keys), array)
    with pytest.raises(ValueError, match="wrongly packed"):
        unpacked(stored, keys | {"width": 10**9})


@pytest.mark.parametrize(("noise", "rounded"), [(1e5, True), (100, False)])
def test_covariances_are_rounded_only_where_that_is_safe(mixed, monkeypatch, noise, rounded):
    monkeypatch.setattr("centile.model.file.MAX_EXACT", 0)
    table = mixed[0].assign(twin=mixed[0].icv + np.random.default_rng(0).normal(0, noise, 200))
    model = centile.fit(table, method="gamlss", mu="age + icv + twin", measures="region0")
    model.save(file := io.BytesIO())
    archive = zipfile.ZipFile(file)
    (name,) = (name for name in archive.namelist() if name.endswith("dense.npy"))
    assert (np.load(archive.open(name)).dtype == np.float32) == rounded
    assert_frame_equal(centile.load(file).score(table), model.score(table), rtol=1e-4, atol=1e-5)


def test_shortcuts_agree_with_the_libraries():
    rng = np.random.default_rng(0)
    z = rng.standard_t(8, (80, 6)) + rng.exponential(size=(80, 1)) - 1
    shrunk, _ = ledoit_wolf(z.clip(-4, 4), assume_centered=True)
    sd = np.sqrt(np.diag(shrunk))
    assert shrunk_correlation(z) == pytest.approx(shrunk / np.outer(sd, sd), abs=2e-6)
    z[rng.random(z.shape) < 0.2] = np.nan
    p = shape_p(z, np.array(1.0))
    for own, test in zip(p, (stats.skewtest, stats.kurtosistest), strict=True):
        assert own == pytest.approx(test(z, nan_policy="omit").pvalue)
    assert benjamini_hochberg(p.ravel()) == pytest.approx(stats.false_discovery_control(p.ravel()))
