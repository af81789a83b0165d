"""Calibration at sites that a model has not seen, on real cohorts and against a known truth."""

import logging
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from harness import FCON1000, SHARED, abide, timed
from scipy.special import ndtr

import centile

CONTROLS = (0, 2, 5, 25)
LARGER_SITE, DRAWS = 28, 10
NAMES = ["lh_cuneus_thickness", "lh_cuneus_area", "Left-Hippocampus", "3rd-Ventricle", "unknown"]
OTHER_METHODS = "ols mfp gamlss blr wblr gpr hbr lms window-fixed window-share window-gaussian"
REFERENCES = {
    "6 sites differ": (6, 1.2, {}),
    **{f"{sites} sites agree": (sites, 0, {}) for sites in (2, 6, 40)},
    "harmonised before": (6, 1.2, {}),
    "harmonised in the fit": (6, 1.2, {"harmonize": "combat"}),
    "one site": (1, 0, {}),
    "no site": (1, 0, {"site": "none"}),
    "by sex": (6, 0, {"by": "sex"}),
    **{name: (6, 0, {"method": name}) for name in OTHER_METHODS.split()},
}
"""How many sites, the largest shift among them, and the options of the fit."""


def described(z: pd.Series) -> dict[str, float]:
    z = z.dropna()
    return {
        "mean": z.mean(),
        "rms": np.sqrt((z**2).mean()),
        "beyond": 100 * (z.abs() > 1.96).mean(),
    }


def scores_with(model: centile.Model, controls: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    if controls.empty:
        return model.score(others, new_sites="population", guards=False)
    return model.adapt(controls, guards=False).score(others, guards=False)


def leave_sites_out(table: pd.DataFrame) -> pd.DataFrame:
    """Each site counts equally."""
    rows, sizes = [], table["site"].value_counts()
    for site in sizes.index[sizes >= LARGER_SITE]:
        model = centile.fit(table[table["site"] != site], measures="*_thickness")
        age = model.submodels[0].age
        own = table[(table["site"] == site) & table["age"].between(age.minimum, age.maximum)]
        for count in (count for count in CONTROLS if count < len(own) - 2):
            draws = [own.sample(frac=1, random_state=k) for k in range(DRAWS if count else 1)]
            z = pd.concat([scores_with(model, d[:count], d[count:])["z"] for d in draws])
            rows.append({"controls": count, "square": (z**2).mean(), **described(z)})
    means = pd.DataFrame(rows).groupby("controls")
    result = means.mean().assign(sites=means.size())
    return result.assign(rms=np.sqrt(result.pop("square")))


def coverage(count: int, seeds: int = 10, measures: int = 100) -> float:
    """The percent of 95% intervals that hold the true centile."""
    hits = []
    for rng in map(np.random.default_rng, range(seeds)):
        site = np.repeat(np.arange(25), [50] * 20 + [count + 20] * 5)
        age, z = rng.uniform(20, 80, len(site)), rng.standard_normal((len(site), measures))
        shift, log_scale = (rng.normal(0, sd, (25, measures))[site] for sd in (0.6, 0.12))
        values = 20 - ((age[:, None] - 30) / 35) ** 2 + shift + np.exp(log_scale) * z
        table = pd.DataFrame(values).add_prefix("m").assign(age=age, site=site)
        new = table[site >= 20]
        chosen = new.groupby("site").cumcount() < count
        scores = scores_with(centile.fit(table[site < 20]), new[chosen], new[~chosen])
        true = 100 * ndtr(z[new.index[~chosen]]).ravel()
        inside = (scores["centile_low"] <= true) & (true <= scores["centile_high"])
        hits.append(inside[scores["status"] == "ok"].mean())
    return 100 * float(np.mean(hits))


def low_scanners(seeds: int = 3, scanners: int = 100) -> pd.DataFrame:
    """Synthetic scanners that read 1.5 SD low, each with five controls, for each reference."""

    def cohort(rng: np.random.Generator, site: np.ndarray, shift: np.ndarray) -> pd.DataFrame:
        age, z = rng.uniform(20, 80, len(site)), rng.standard_normal((len(site), len(NAMES)))
        values = 4000 * (1 - 5e-5 * (age[:, None] - 20) ** 2 + 0.07 * (z + shift[:, None]))
        sex = rng.choice(["F", "M"], len(site))
        return pd.DataFrame(values, columns=NAMES).assign(age=age, sex=sex, site=site)

    rows = []
    for (case, (sites, reach, options)), seed in product(REFERENCES.items(), range(seeds)):
        rng, site = np.random.default_rng(seed), np.arange(600) % sites
        reference = cohort(rng, site, np.linspace(-reach, reach, sites)[site])
        reference = centile.harmonize(reference) if case == "harmonised before" else reference
        model = centile.fit(reference, measures=NAMES, workers=1, **options)
        controls, others = (
            cohort(rng, 100 + np.arange(size) % scanners, np.full(size, -1.5))
            for size in (5 * scanners, 30 * scanners)
        )
        z = scores_with(model, controls, others).dropna(subset="z").set_index("measure")["z"]
        rows.append({"reference": case, **100 * (z < -1.96).groupby("measure").mean()})
    return pd.DataFrame(rows).groupby("reference", sort=False).mean()


def honest_errors(count: int, spread: float, scanners: int = 200) -> float:
    """The percent of synthetic scanners whose shift is within 1.96 `shift_se` of its estimate."""
    rng, site = np.random.default_rng(count), np.repeat(np.arange(scanners), count)
    site = np.append(-1 - np.arange(1200) % 6, site)
    true = rng.normal(0, spread, (scanners, 10))
    values = rng.standard_normal((len(site), 10)) + np.where(site[:, None] < 0, 0, true[site])
    table = pd.DataFrame(20 + values).add_prefix("m")
    table = table.assign(age=rng.uniform(20, 80, len(site)), site=[f"s{k}" for k in site])
    found = (
        centile.fit(table[site < 0])
        .adapt(table[site >= 0], guards=False)
        .sites.query("site_adjustment == 'adapted'")
        .dropna()
    )
    true = true[found["site"].str[1:].astype(int), found["measure"].str[1:].astype(int)]
    return 100 * float(np.mean(np.abs(found["shift"] - true) < 1.96 * found["shift_se"]))


def main() -> None:
    logging.disable()
    fcon1000, folder = centile.read(FCON1000), SHARED / "data/cohorts/openneuro_transfer"
    model = centile.fit(fcon1000, measures="*_thickness")
    controls, others = (
        centile.read(folder / f"OpenNeuroTransfer_ct_{k}.csv") for k in ("tr", "te")
    )
    print("OpenNeuro:", described(scores_with(model, controls, others)["z"]))
    pairs = (controls.groupby("site").sample(2, random_state=k) for k in range(50))
    print(
        "With two:", described(pd.concat([scores_with(model, two, others)["z"] for two in pairs]))
    )
    print(f"Adapting: {timed(partial(model.adapt, controls)).wall:.3f} s")
    healthy = abide("?h.aparc_table_thickness.tsv").query("DX_GROUP == 2")
    healthy = healthy.rename(columns={"SITE_ID": "site", "AGE_AT_SCAN": "age"})
    for name, table in (("fcon1000", fcon1000), ("ABIDE", healthy)):
        print(name, leave_sites_out(table).round(3), sep="\n")
    print("Coverage:", {count: round(coverage(count), 1) for count in CONTROLS})
    print("Percent low:", low_scanners().round(1).to_string(), sep="\n")
    for spread in (0.3, 0.6, 1.5):
        covered = {count: round(honest_errors(count, spread), 1) for count in CONTROLS[1:]}
        print(f"Shifts covered, if scanners differ by {spread} SD:", covered)


if __name__ == "__main__":
    main()
