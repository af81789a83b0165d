"""The default model's tails: the cover of its bands, and lumps of patients in a reference.

Run from the project's root:  python benchmarks/tails.py bands|lumps|healthy|cohorts
"""

import logging
import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import SHARED
from scipy import special, stats

import centile

fit = partial(centile.fit, workers=1)
COHORTS = SHARED / "data/cohorts"
LOW = -1.96


def bands(seed=11):
    def truth(noise):
        def of_age(age):
            years = age - 65
            bend = years * special.expit(years / 10)
            return noise(loc=6000 - 70 * bend + 20 * years, scale=200 + 5 * bend + years)

        return of_age

    noises = {
        "t4": lambda **at: stats.t(4, **at),
        "t6": lambda **at: stats.t(6, **at),
        "t10": lambda **at: stats.t(10, **at),
        "logistic": stats.logistic,
        "laplace": stats.laplace,
        "heavy lower tail": lambda **at: stats.johnsonsu(0.7, 2, **at),
        "normal": stats.norm,
    }
    rng, grid = np.random.default_rng(seed), np.arange(50, 76)
    for name, noise in noises.items():
        for n in (100, 300):
            covered = []
            for _ in range(8):
                age = np.append(45 + 35 * rng.beta(2.3, 2.44, n - 2), [50, 75])
                values = truth(noise)(age).rvs((75, n), rng)
                model = fit(pd.DataFrame(values.T).add_prefix("y").assign(age=age))
                curves = model.curves([1, 5, 10], grid)
                true = truth(noise)(curves.age.to_numpy()).ppf(curves.centile / 100)
                inside = (curves.low <= true) & (true <= curves.high)
                covered.append([inside.mean(), inside[curves.centile == 1].mean()])
            print("{}, {}: cover {:.1%}, 1st centile {:.1%}".format(name, n, *np.mean(covered, 0)))


def sample(rng, n, m, r, margin=None, factor=None):
    """Synthetic measures that share a factor, which makes them correlate by about r."""

    def shaped(z, shape):
        return z if shape is None else (shape.ppf(special.ndtr(z)) - shape.mean()) / shape.std()

    age, shared = rng.uniform(20, 80, n), shaped(rng.normal(size=(n, 1)), factor)
    z = shaped(r**0.5 * shared + (1 - r) ** 0.5 * rng.normal(size=(n, m)), margin)
    return pd.DataFrame(100 - 0.1 * age[:, None] - 5 * z).add_prefix("y").assign(age=age)


def named(model):
    return any(note.kind == "lump" for note in model.notes)


def share_low(model, table, measures, shift=0):
    moved = table.assign(**{name: table[name] - shift for name in measures})
    return (model.score(moved, measures=measures, guards=False).z.dropna() < LOW).mean()


def lumps(repetitions=20):
    rng = np.random.default_rng(1)
    print("people, measures, affected, correlation, SD of severity: named, detected, healthy low")
    for n, m, affected, r, spread in [
        (1000, 6, 6, 0, 0),
        (1000, 6, 6, 0.5, 0),
        (1000, 6, 6, 0.8, 0),
        (1000, 6, 6, 0.5, 1),
        (1000, 30, 4, 0.5, 0),
        (1000, 1, 1, 0, 0),
        (200, 6, 6, 0, 0),
        (200, 6, 6, 0.5, 0),
    ]:
        found, measures = [], [f"y{k}" for k in range(affected)]
        for _ in range(repetitions):
            table, new = sample(rng, n, m, r), sample(rng, 1000, m, r)
            table.iloc[: n // 20, :affected] -= 5 * rng.normal(3, spread, (n // 20, 1))
            model = fit(table)
            found.append([named(model), *(share_low(model, new, measures, s) for s in (15, 0))])
        print((n, m, affected, r, spread), "{:.0%} {:.0%} {:.1%}".format(*np.mean(found, 0)))


def healthy(repetitions=30):
    rng = np.random.default_rng(2)
    for name, options in {
        "normal": {},
        "gamma": {"margin": stats.gamma(4)},
        "lognormal": {"margin": stats.lognorm(0.5)},
        "t4": {"margin": stats.t(4)},
        "one heavy tail": {"margin": stats.johnsonsu(-0.7, 1.5)},
        "skewed factor": {"factor": stats.gamma(3)},
        "heavy-tailed factor": {"factor": stats.t(4)},
    }.items():
        counts = {
            n: sum(named(fit(sample(rng, n, 12, 0.6, **options))) for _ in range(times))
            for n, times in [(100, repetitions), (500, repetitions), (3000, repetitions // 3)]
        }
        print(f"{name}: named in {counts} of {repetitions}, {repetitions} and {repetitions // 3}")


def real_cohorts():
    def read(*files):
        tables = [pd.read_csv(COHORTS / file, sep="\t", index_col=0) for file in files]
        return pd.concat(tables, axis=1)

    abide = pd.read_csv(COHORTS / "abide1/Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID")
    abide = abide.query("DX_GROUP == 2")
    people = {"age": abide.AGE_AT_SCAN, "sex": abide.SEX.map({1: "M", 2: "F"})}
    controls = pd.DataFrame(people).assign(site=abide.SITE_ID)
    files = [f"abide1/{side}.aparc_table_thickness.tsv" for side in ("lh", "rh")]
    measures = read(*files, "abide1/aseg_table.tsv")
    twins = read("qtim/participants.tsv").rename(columns={"ses01_T1w_acq": "site"})
    return {
        "fcon1000": pd.read_csv(COHORTS / "fcon1000/fcon1000.csv"),
        "ABIDE": measures.loc[:, ~measures.columns.duplicated()].join(controls, how="inner"),
        "QTIM": read("qtim/fs5.3_ses-01.tsv").join(twins[["age", "sex", "site"]], how="inner"),
    }


def cohorts():
    """Held-out fifths, with 5% of the training rows made 3 SDs low in six thicknesses."""
    rng = np.random.default_rng(3)
    for name, table in real_cohorts().items():
        table = table.reset_index(drop=True)
        whole, fold = fit(table), rng.permutation(len(table)) % 5
        z, count, found = [], 0, []
        for k in range(5):
            train, test = table[fold != k].copy(), table[fold == k]
            model = fit(train)
            z.append(model.score(test).z.dropna())
            count += named(model)
            measures = rng.choice([m for m in whole.measures if "thick" in m], 6, False).tolist()
            curves = whole.curves([15.87, 84.13], [table.age.median()], measures=measures)
            sd = curves.pivot_table("value", "measure", "centile").diff(axis=1).iloc[:, 1] / 2
            train.loc[rng.choice(train.index, len(train) // 20, False), measures] -= 3 * sd
            spoilt, patients = fit(train), test.assign(**(test[measures] - 3 * sd))
            found.append(
                [named(spoilt), *(share_low(m, patients, measures) for m in (model, spoilt))]
            )
        z = pd.concat(z)
        small = sum(named(fit(table.sample(150, random_state=k))) for k in range(10))
        print(
            f"{name}: named {named(whole)}, in {count} of 5 folds and {small} of 10 samples of 150;"
            f" under the 1st centile {(z < -2.326).mean():.2%}, over the 99th "
            f"{(z > 2.326).mean():.2%}; with patients: named {np.mean(found, 0)[0]:.0%}, "
            "detected {1:.0%} without them and {2:.0%} with".format(*np.mean(found, 0))
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"bands": bands, "lumps": lumps, "healthy": healthy, "cohorts": cohorts}[sys.argv[1]]()
