"""The default model's tails: bands that cover, and lumps of outliers. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import centile

MEASURES = list("abcde")


def people(seed, n=800, patients=0, shifts=(-3, -3, -3, 3, 0), factor=None):
    """Measures with an SD of 1, which correlate by 0.3. The patients come first."""
    rng = np.random.default_rng(seed)
    age, shared = rng.uniform(20, 80, n), (factor or stats.norm()).rvs((n, 1), rng)
    z = 0.3**0.5 * shared + 0.7**0.5 * rng.normal(size=(n, len(MEASURES)))
    z[:patients] += shifts
    table = pd.DataFrame(z + 40 - 0.03 * age[:, None], columns=MEASURES)
    return table.assign(id=[f"p{k}" for k in range(n)], age=age, sex=rng.choice(["F", "M"], n))


def lump_notes(model):
    return [note.text for note in model.notes if note.kind == "lump"]


def test_bands_cover_heavy_tails_in_small_samples():
    rng, covered = np.random.default_rng(0), []
    for _ in range(2):
        age = np.linspace(20, 80, 100)
        table = pd.DataFrame(rng.standard_t(5, (100, 100))).add_prefix("y").assign(age=age)
        curves = centile.fit(table).curves([1, 99], [30, 50, 70])
        true = stats.t(5).ppf(curves.centile / 100)
        covered.append(((curves.low < true) & (true < curves.high)).mean())
    assert 0.88 < np.mean(covered) < 0.98


def test_a_band_ends_where_a_persons_own_interval_does():
    model = centile.fit(people(0, 150))
    curves = model.curves([2], [50], measures="a")
    low, high = (
        model.score(curves[["age", "sex"]].assign(a=curves[end]), measures="a")
        for end in ("low", "high")
    )
    # A band takes the variance as a parabola in z, which is nearly exact.
    np.testing.assert_allclose([low.centile_high, high.centile_low], 2, atol=0.1)


@pytest.mark.parametrize("options", [{}, {"by": "sex"}])
def test_patients_in_the_reference_are_named_and_left_out(options):
    model = centile.fit(people(1, patients=40), **options)
    low, high = lump_notes(model)
    assert "low values of a, b, c." in low
    assert "high values of d." in high
    assert "(p0)" in low
    left_out = set(model.left_out.query("reason == 'low_lump'").row)
    assert len(left_out ^ set(range(40))) <= 4
    patients, healthy = model.score(people(2, patients=800)), model.score(people(3))
    assert (patients.query("measure < 'd'").z < -1.96).mean() > 0.78
    assert 0.015 < (healthy.z < -1.96).mean() < 0.04


def test_a_lump_spares_other_measures_and_is_kept_as_a_count(tmp_path):
    table = people(1, patients=40)
    table.loc[::7, "b"] = np.nan
    model = centile.fit(table)
    alone = centile.fit(table, measures="e")
    np.testing.assert_allclose(model.score(table, measures="e").z, alone.score(table).z, atol=1e-6)
    model.save(tmp_path / "model.centile")
    loaded, count = centile.load(tmp_path / "model.centile"), model.left_out.row.nunique()
    assert f"a lump of {count} people with low values of a, b, c" in loaded.info()
    assert "p0" not in loaded.info()
    summary = loaded.summary().set_index("measure")
    assert f"a lump of {count} high values" in summary.description["d"]
    assert (summary.n + summary.left_out).tolist() == table[MEASURES].count().tolist()


def test_one_measure_shows_a_lump_in_a_large_reference():
    model = centile.fit(people(4, 6000, 300), measures="a")
    assert len(lump_notes(model)) == 1
    assert (model.score(people(5, patients=800)).z < -1.96).mean() > 0.78


def test_check_names_a_lump_apart_from_gross_errors():
    report = centile.check(people(1, patients=40))
    assert "a lump of" in report.text
    assert set(report.suspects.reason) <= {"gross_error"}


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("shape", [stats.gamma(3), stats.t(4), stats.gumbel_l()])
def test_healthy_tails_are_no_lump(n, shape):
    """Whether each measure has the shape, or people who are small everywhere give it to them."""
    table = people(6, n)
    z = table[MEASURES].add(0.03 * table.age - 40, axis=0)
    table[MEASURES] = shape.ppf(special.ndtr(z))
    assert not lump_notes(centile.fit(table))
    assert not lump_notes(centile.fit(people(7, n, factor=shape)))
