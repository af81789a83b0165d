"""`harmonize` on what the published ComBat gets wrong. All the cohorts here are synthetic."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import centile

Y = [f"m{k}" for k in range(8)]


def people(count, seed=0):
    """With their true values, which have an SD of 2 at each age."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(25, 70, count).round(1)
    noise = 1.2 * rng.normal(size=(count, 1)) + 1.6 * rng.normal(size=(count, len(Y)))
    table = pd.DataFrame(100 - 0.1 * age[:, None] + noise, columns=Y)
    return table.assign(
        id=[f"s{seed}n{k}" for k in range(count)], age=age, sex=np.resize([*"FM"], count)
    )


def scanned(table, site, shift, noise=0.0):
    rng = np.random.default_rng(ord(site))
    values = table[Y] + shift + noise * rng.normal(size=table[Y].shape)
    return table.assign(**values, site=site)


def stacked(*tables):
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def two_sites():
    return stacked(scanned(people(80, 1), "P", -1), scanned(people(80, 2), "Q", 1))


def said(result):
    return " ".join(note.text for note in centile.notes_of(result) if note.kind == "harmonize")


def between_scans(table):
    return np.sqrt(table.groupby("id")[Y].var().mean().mean())


@pytest.mark.parametrize("visits", [False, True])
def test_travelling_heads_agree_afterwards(visits):
    heads, rng = people(14), np.random.default_rng(0)
    table = stacked(*(scanned(heads, site, rng.normal(0, 2, 8), 0.2) for site in "PQR"))
    if visits:
        table["visit"] = np.repeat([1, 2, 3], 14)
    after = centile.harmonize(table)
    assert after[Y].notna().all(axis=None)
    assert between_scans(after) < 0.25 < 1.5 < between_scans(table)


def test_travelling_heads_tell_a_scanner_from_its_people():
    larger = people(30, 2)
    larger[Y] += 3
    home, away = people(30, 1), stacked(larger, people(30, 1)[:8])
    table = stacked(scanned(home, "P", 0, 0.2), scanned(away, "Q", -2, 0.2))
    after = centile.harmonize(table)
    moved = (after[Y] - table[Y]).mean(axis=1).groupby(table.site).mean()
    assert moved["Q"] - moved["P"] == pytest.approx(2, abs=0.2)


def test_strangers_who_share_an_id_are_not_taken_for_travellers():
    first = people(60, 1)
    second = people(60, 2).assign(id=first.id, age=first.age)
    table = stacked(scanned(first, "P", -1), scanned(second, "Q", 1))
    linked, apart = (centile.harmonize(table, id=id)[Y] for id in (None, "none"))
    np.testing.assert_allclose(linked, apart, atol=0.1)


def test_a_fit_learns_combat_from_every_scan():
    heads = people(40)
    table = stacked(
        *(scanned(heads, s, shift, 0.2) for s, shift in zip("PQR", (0, 2, -3), strict=True))
    )
    table = table.assign(visit=(visit := np.repeat([1, 2, 3], 40)), age=table.age + visit / 50)
    model = centile.fit(table, method="ols", harmonize="combat", workers=1)
    assert set(model.summary().n) == {40}
    assert_frame_equal(model.prepare(table), centile.harmonize(table), rtol=1e-5)
    assert between_scans(model.prepare(table)) < 0.25


def test_every_visit_comes_back_and_a_person_counts_once(two_sites):
    again = [two_sites[:1].assign(age=two_sites.age[0] + k / 100) for k in range(1, 41)]
    after = centile.harmonize(stacked(two_sites, *again))
    assert after[Y].notna().all(axis=None)
    np.testing.assert_allclose(after[Y][:160], centile.harmonize(two_sites)[Y], atol=0.15)


@pytest.mark.parametrize("method", ["combat", "combat-gam"])
def test_rows_that_could_not_be_scored_are_harmonised(two_sites, method):
    odd = two_sites[:4].assign(age=[5, 99, np.nan, 40], sex=["F", "M", "F", None])
    after = centile.harmonize(two_sites, odd, method=method)
    np.testing.assert_allclose((after[Y] - odd[Y]).mean(axis=1), 1, atol=0.5)
    assert "typical value stands in" in said(after)
    model = centile.fit(two_sites, method="ols", harmonize=method, workers=1)
    assert_frame_equal(model.prepare(odd), after)


def test_only_what_cannot_be_known_is_blank_and_it_is_named(two_sites):
    learnt = two_sites.assign(m1=two_sites.m1.where(two_sites.site == "P"))
    table = two_sites[[k in (0, 1, 100) for k in range(160)]].assign(site=["P", "new", "Q"])
    table.loc[0, "m5"] = np.nan
    after = centile.harmonize(learnt, table)
    assert [list(np.flatnonzero(row)) for row in after[Y].isna().to_numpy()] == [
        [5],
        [*range(8)],
        [1],
    ]
    for words in ("m5 in row 0", "Left blank 1 row whose 'site'", "m1 in row 2"):
        assert words in said(after)
    assert "No scores" not in " ".join(note.text for note in centile.notes_of(after))


@pytest.fixture(scope="module")
def skewed(two_sites):
    """Log-normal, and three times as large at one site."""
    return two_sites.assign(**np.exp((two_sites[Y] - 85) * 0.5))


def test_skewed_measures_are_harmonised_as_their_logarithms(skewed):
    after = centile.harmonize(skewed)
    by_hand = np.exp(centile.harmonize(skewed.assign(**np.log(skewed[Y]) + 50))[Y] - 50)
    np.testing.assert_allclose(after[Y], by_hand, rtol=1e-6)
    assert "logarithms" in said(after)


def test_a_tiny_value_of_an_ordinary_measure_stays_positive_and_in_order(two_sites):
    table = two_sites[-7:].assign(m0=[0, 0.01, 0.5, 1, 10, 30, 90], age=50, sex="F")
    after = centile.harmonize(
        two_sites.assign(m0=two_sites.m0 + 8 * (two_sites.site == "Q")), table
    )
    assert after.m0.iloc[0] == 0
    assert np.all(np.diff(after.m0) > 0)
    assert after.m0.iloc[-1] < 87


def test_zeros_come_back_even_where_a_site_has_nothing_else(skewed):
    table = stacked(skewed, skewed[:5].assign(id=[*"abcde"], site="R", m0=0.0))
    assert list(centile.harmonize(table).m0[160:]) == [0] * 5


def test_combat_gam_passes_a_constant_measure_on_whatever_the_span_of_ages(two_sites):
    for years in (1, 3, 10, 30):
        table = two_sites.assign(age=20 + (two_sites.age - 25) / 45 * years, m7=0.0)
        after = centile.harmonize(table, method="combat-gam", measures=Y)
        assert (after.m7 == 0).all()
        assert "Left as they are" in said(after)


def test_signed_measures_are_shifted_across_zero(two_sites):
    signed = two_sites.assign(**two_sites[Y] - 95)
    np.testing.assert_allclose(centile.harmonize(signed)[Y] + 95, centile.harmonize(two_sites)[Y])


def test_a_model_of_harmonised_logarithms_is_one_distribution(skewed, tmp_path):
    centile.fit(skewed, harmonize="combat", measures=Y[:3], workers=1).save(tmp_path / "m")
    model = centile.load(tmp_path / "m")
    curves = model.curves([4.99, 5, 5.01], [45], {"site": "Q", "sex": "F"}, measures="m0")
    scores = model.score(curves.rename(columns={"value": "m0"}), measures="m0")
    np.testing.assert_allclose(scores.centile, [4.99, 5, 5.01], rtol=1e-5)
    slope = 0.0002 / (curves.value.iloc[2] - curves.value.iloc[0])
    assert np.exp(scores.log_density.iloc[1]) == pytest.approx(slope, rel=1e-3)
    with pytest.raises(centile.InputError, match="preparation"):
        centile.fit(skewed, method="ols", harmonize="combat").parameters(at={"site": "Q"})


@pytest.mark.parametrize("count", [1, 2])
def test_patients_at_a_tiny_site_keep_their_deficit(two_sites, count):
    patients = scanned(people(count, 3), "R", -7)
    after = centile.harmonize(stacked(two_sites, patients))
    # The normal posterior mean, with the variance of two sites' shifts for its prior.
    flat = two_sites[Y].add(0.1 * two_sites.age, axis=0).groupby(two_sites.site)
    between, within = flat.mean().var() - flat.var().mean() / 80, flat.var().mean()
    deficit = flat.mean().mean() - patients[Y].add(0.1 * patients.age, axis=0).mean()
    moved = (after[Y][160:].to_numpy() - patients[Y]).mean()
    np.testing.assert_allclose(moved, deficit * between / (between + within / count), atol=0.4)
    assert "one or two people: R" in said(after)


def test_many_tiny_sites_come_closer_to_the_truth():
    truth, rng = people(120), np.random.default_rng(1)
    site = np.arange(120) // 2
    table = truth.assign(
        **truth[Y] + rng.normal(0, 1.4, (60, 8))[site], site=[f"s{k}" for k in site]
    )
    # Each site's own mean would be wrong by 1.41, as is doing nothing. The best is 1.0.
    assert (centile.harmonize(table)[Y] - truth[Y]).std().mean() < 1.1


def test_a_lone_value_goes_by_its_sites_other_measures(two_sites):
    table = stacked(two_sites[:80], scanned(two_sites[80:], "Q", 4))
    table.loc[81:, "m3"] = np.nan
    table.loc[80, "m3"] -= 6
    after = centile.harmonize(table)
    moved = after.m3 - table.m3
    assert moved[80] - moved[:80].mean() == pytest.approx(-6, abs=1)
    assert "m3 at site Q" in said(after)


def test_one_site_is_left_exactly_as_it_is(two_sites, skewed):
    for table in (two_sites[:80], skewed[:80]):
        after = centile.harmonize(table)
        assert_frame_equal(after, table, check_exact=True)
        assert "only one site" in said(after)


def test_one_measure_is_harmonised_alone(two_sites):
    close = scanned(people(3, 4), "R", 0).assign(age=50, sex="F", m0=[95, 95.1, 95.2])
    after = centile.harmonize(stacked(two_sites, close), measures="m0")
    residual = (after.m0 + 0.1 * after.age).groupby(after.site)
    assert np.ptp(residual.mean()[:2]) < 0.1
    assert residual.std()["R"] < 0.2
    assert "nothing is pooled across measures" in said(after)


@pytest.mark.parametrize("wrong", [99999, -500])
def test_one_wild_cell_moves_no_other(two_sites, wrong):
    wild, empty = (
        two_sites.assign(m2=two_sites.m2.mask(two_sites.index == 7, v)) for v in (wrong, np.nan)
    )
    after = centile.harmonize(wild)
    assert np.isfinite(after.m2[7])
    assert_frame_equal(after.drop(index=7), centile.harmonize(empty).drop(index=7))


def test_a_covariate_that_scanners_bias_is_named_and_the_advice_works(two_sites):
    size = np.random.default_rng(5).normal(0, 100, 160)
    fair = two_sites.assign(**two_sites[Y].add(size / 50, axis=0), icv=1500 + size)
    biased = fair.assign(icv=fair.icv + 120 * (fair.site == "Q"))

    def gap(table):
        return abs(
            table[Y].add(0.1 * table.age, axis=0).groupby(table.site).mean().diff().mean(axis=None)
        )

    after = centile.harmonize(biased, covariates="icv")
    assert "'icv' differs between sites" in said(after)
    assert not said(centile.harmonize(fair, covariates="icv"))
    mended = centile.harmonize(centile.harmonize(biased, measures="icv"), covariates="icv")
    assert gap(mended) < 0.3 < 1.5 < gap(after)
