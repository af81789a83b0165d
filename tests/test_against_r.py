"""Fits against R's gamlss, from the stored numbers in ../shared/reference."""

import numpy as np
import pandas as pd
import pytest

import centile


def reference(shared, name):
    return pd.read_csv(shared / "reference" / f"{name}.csv")


@pytest.mark.parametrize("case", range(24))
def test_centiles_match_gamlss(shared, fcon1000, case):
    spec = reference(shared, "fits_summary").iloc[case]
    table = reference(shared, "sim1000") if spec.response == "y" else fcon1000
    model = centile.fit(
        table, measures=spec.response, family=spec.family, mu=spec.mu_terms, sigma=spec.sigma_terms
    )
    grid = reference(shared, "fits_grid").query("fit == @spec.fit")
    grid = grid[grid.age.between(table.age.min(), table.age.max())]
    ours = model.curves([5, 50, 95], grid.age).value.to_numpy().reshape(-1, 3)
    local_sd = (grid.c95 - grid.c5).to_numpy()[:, None] / 3.29
    error = np.abs(ours - grid[["c5", "c50", "c95"]].to_numpy()) / local_sd
    summary = model.summary().iloc[0]
    assert error.max() < 0.05
    assert summary.deviance == pytest.approx(spec.deviance, abs=0.1)
    assert summary.edf == pytest.approx(spec.edf, abs=0.6)


@pytest.mark.parametrize("fit", ["hip_SHASH_multi", "thal_SHASH_multi"])
def test_multivariate_z_matches_gamlss(shared, fcon1000, fit):
    spec = reference(shared, "multi_summary").set_index("fit").loc[fit]
    model = centile.fit(
        fcon1000,
        measures=spec.response,
        family="shash",
        mu="sex + cs(age, by=sex) + cs(eTIV, by=sex) + random(site)",
        sigma="cs(age, df=3)",
    )
    expected = reference(shared, "multi_rows").query("fit == @fit").z.to_numpy()
    error = np.abs(model.score(fcon1000).z.to_numpy() - expected)
    # R's `random` is not quite REML, which shows most at the site with only three people.
    tiny_site = fcon1000.groupby("site").site.transform("size") == 3
    assert error[~tiny_site].max() < 0.05
    assert error[tiny_site].max() < 0.065
