"""A new scanner's prior must hold up, whatever the reference's own sites are like."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import centile
from centile.model.scanners import kind_of
from centile.model.site_estimates import SHIFT_WIDTHS, WIDE_ODDS, shrinkage

NAMES = ["rh_insula_thickness", "rh_insula_area", "Right-Putamen", "4th-Ventricle", "grip"]


def cohort(seed, people, shifts, prefix="old"):
    """Each site is shifted by so many SDs."""
    rng, site = np.random.default_rng(seed), np.arange(people) % len(shifts)
    age, z = rng.uniform(20, 80, people), rng.standard_normal((people, len(NAMES)))
    values = 50 - 0.1 * age[:, None] + 3 * (z + np.array(shifts)[site, None])
    sex, sites = rng.choice(["F", "M"], people), [f"{prefix}{k}" for k in site]
    return pd.DataFrame(values, columns=NAMES).assign(age=age, sex=sex, site=sites)


DIFFERING = [-1, -0.5, 0, 0.5, 1]
REFERENCES = {
    "differ": lambda: centile.fit(cohort(0, 600, DIFFERING)),
    "two agree": lambda: centile.fit(cohort(0, 600, [0] * 2)),
    "forty agree": lambda: centile.fit(cohort(0, 600, [0] * 40)),
    "harmonised": lambda: centile.fit(centile.harmonize(cohort(0, 600, DIFFERING))),
    "combat": lambda: centile.fit(cohort(0, 600, DIFFERING), harmonize="combat"),
    "one site": lambda: centile.fit(cohort(0, 600, [0])),
    "no site": lambda: centile.fit(cohort(0, 600, [0]).drop(columns="site")),
    "by sex": lambda: centile.fit(cohort(0, 1200, [0] * 4), method="ols", by="sex"),
    "windows": lambda: centile.fit(cohort(0, 2000, [0] * 4), method="window-gaussian"),
}


@pytest.fixture(scope="module", params=REFERENCES)
def model(request):
    return REFERENCES[request.param]()


def test_five_controls_mend_a_low_scanner(model):
    low = [-1.5] * 120
    scores = model.adapt(cohort(1, 600, low, "new")).score(cohort(2, 3000, low, "new"))
    z = scores.dropna(subset="z").set_index("measure").z
    assert len(z) > 0.9 * len(scores)
    assert (z < -1.96).groupby("measure").mean().max() <= 0.08


def test_the_population_allows_for_real_scanners(model):
    """Those of thickness differ by 0.66 SD. With no allowance, z would have an SD of 1.2."""
    people = cohort(3, 2000, 0.66 * stats.norm.ppf(np.linspace(0.005, 0.995, 100)), "new")
    z = model.score(people, new_sites="population", measures=NAMES[0]).z
    assert 0.82 < z.std() < 1.05


def test_a_reference_whose_sites_differ_widely_is_believed():
    shifts = 2 * stats.norm.ppf(np.linspace(0.02, 0.98, 30))
    model = centile.fit(cohort(0, 900, shifts))
    z = model.score(cohort(1, 900, shifts, "new"), new_sites="population").z
    assert z.std() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("options", [{}, {"by": "sex"}], ids=str)
def test_a_shifts_error_is_honest_though_the_references_sites_agree(options):
    true = np.random.default_rng(0).normal(0, 0.55, 200)
    model = centile.fit(cohort(0, 1500, [0] * 6), measures=NAMES[1:3], **options)
    found = model.adapt(cohort(1, 1000, true, "new")).sites.query("site_adjustment == 'adapted'")
    errors = (found["shift"] - true[found.site.str[3:].astype(int)]) / found.shift_se
    assert errors.std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("estimate", "spread"), [(0.3, 1), (3, 0.6), (-4, 1), (40, 0.5)])
def test_shrinkage_is_that_of_the_posterior(estimate, spread):
    shift = np.linspace(estimate - 12, estimate + 12, 4001)
    prior = stats.norm.pdf(shift[:, None], 0, spread * SHIFT_WIDTHS) @ [1, WIDE_ODDS]
    weights = prior * stats.norm.pdf(estimate - shift)
    mean = np.average(shift, weights=weights)
    kept, variance = shrinkage(np.array(estimate), np.array(spread**2))
    assert kept * estimate == pytest.approx(mean)
    assert variance == pytest.approx(np.average((shift - mean) ** 2, weights=weights))


def test_many_controls_keep_each_sexs_own_shift():
    new = cohort(1, 2000, [0], "new")
    new.loc[new.sex == "M", NAMES] += 3
    model = centile.fit(cohort(0, 1000, [0] * 4), method="ols", by="sex").adapt(new)
    means = model.score(new).groupby("sex").z.mean()
    assert means.tolist() == pytest.approx([0, 0], abs=0.05)


def test_a_windows_density_at_a_new_site_is_the_slope_of_its_centile():
    model = centile.fit(cohort(0, 800, [0]), measures="grip", method="window-fixed")
    model = model.adapt(cohort(1, 30, [-1.5], "new"))
    people = pd.DataFrame({"grip": np.linspace(33, 48, 3000), "age": 50, "sex": "F"})
    scores = model.score(people.assign(site="new0"), guards=False)
    mass = integrate.cumulative_trapezoid(np.exp(scores.log_density), people.grip)
    assert mass == pytest.approx((scores.centile[1:] - scores.centile[0]) / 100, abs=0.003)


def test_kinds_of_measure():
    kinds = {
        "L_cuneus_thickavg": "thickness",
        "lh_G&S_subcentral_area": "area",
        "ctx-lh-cuneus": "cortical volume",
        "Left-VentralDC": "subcortical volume",
        "Left-Accumbens-area": "subcortical volume",
        "RLatVent": "ventricle",
        "BrainSegVolNotVent": "whole-brain volume",
        "L_cuneus": "other",
        "voxel 12": "other",
    }
    assert {name: kind_of(name) for name in kinds} == kinds
