"""Do 95% bands cover the truth when people are twins, come again, or have sampling weights?

    python benchmarks/weights.py [METHOD ... | adapt | cohorts]

Each synthetic measure is one repetition, with its own people's values and its own sites' shifts.
"Strangers" fits the same table with every row taken as an unrelated person of equal weight.
"""

import logging
import sys
import time

import numpy as np
import pandas as pd
from harness import SHARED
from scipy.special import ndtri

import centile

REPETITIONS, SITES = 600, 6
CENTILES, AGES = (5, 50, 95), np.arange(24, 77, 4)
DESIGNS = ("one scan each", "twins", "close visits", "spread visits", "sampling weights")


def median(age, curved):
    return 10 - 0.03 * age + curved * 0.6 * np.sin(age / 12)


def cohort(design, rng, people, curved=True, shifts=None):
    """The table, the options that it needs, and each site's shift in each repetition."""
    size = {"twins": 2, "close visits": 5, "spread visits": 5}.get(design, 1)
    count = people // 2 if design == "twins" else people
    family, visit = np.divmod(np.arange(count * size), size)
    gap = {"close visits": 0.1, "spread visits": 8}.get(design, 0)
    age = rng.uniform(20, 80 - 4 * gap, count)[family] + gap * visit
    z = rng.normal(size=(count, size, REPETITIONS))
    if design == "spread visits":  # People drift, so the correlation falls from 0.85 to 0.63.
        for k in range(1, size):
            z[:, k] = 0.7 * z[:, k - 1] + 0.51**0.5 * z[:, k]
    stable = 0.5 if design == "spread visits" else 0.8
    z = stable**0.5 * rng.normal(size=(count, 1, REPETITIONS)) + (1 - stable) ** 0.5 * z
    shifts = rng.normal(0, 0.4, (SITES, REPETITIONS)) if shifts is None else shifts
    site = family % len(shifts)
    y = median(age, curved)[:, None] + shifts[site] + z.reshape(len(age), -1)
    person = np.arange(len(age)) if design == "twins" else family
    table = pd.DataFrame(y).add_prefix("y").assign(id=person, age=age, site=[f"s{k}" for k in site])
    if design == "twins":
        return table.assign(family=family), {"related": "family"}, shifts
    if design == "sampling weights":
        return table.assign(w=rng.lognormal(0.2 * site, 0.6)), {"weights": "w"}, shifts
    return table, {}, shifts


def coverage(model, shifts, curved, site="s0"):
    """In percent, for each centile, at the first site."""
    curves = model.curves(CENTILES, AGES, {"site": site}).dropna(subset="value")
    shift = shifts[0, curves["measure"].str[1:].astype(int)]
    truth = median(curves["age"], curved) + shift + ndtri(curves["centile"] / 100)
    inside = (curves["low"] <= truth) & (truth <= curves["high"])
    return 100 * inside.groupby(curves["centile"]).mean().to_numpy()


def as_strangers(table):
    return table.drop(columns=["id", "family", "w"], errors="ignore")


def fitting(method, people):
    curved = method not in ("ols", "mfp")
    for design in DESIGNS:
        table, options, shifts = cohort(design, np.random.default_rng(1), people, curved)
        found = []
        for data, given in ((table, options), (as_strangers(table), {})):
            start = time.process_time()
            model = centile.fit(data, method=method, workers=1, **given)
            seconds = time.process_time() - start
            found.append(f"{coverage(model, shifts, curved).round(1)} in {seconds:.1f} s")
        print(f"{method}, {people} people, {design}: {found[0]}; as strangers {found[1]}")


def adapting(controls):
    rng = np.random.default_rng(2)
    model = centile.fit(cohort(DESIGNS[0], rng, 1_500)[0], workers=1)
    for design in DESIGNS:
        shifts = rng.normal(0, 0.4, (1, REPETITIONS))
        table, options, _ = cohort(design, rng, controls, shifts=shifts)
        table = table.assign(site="new")
        found = [
            coverage(model.adapt(data, workers=1, **given), shifts, True, "new").round(1)
            for data, given in ((table, options), (as_strangers(table), {}))
        ]
        print(f"adapt, {controls} controls, {design}: {found[0]}; as strangers {found[1]}")


def real_cohorts():
    """The median's band with all that is known, over that with the rows taken as strangers."""
    folder = SHARED / "data/cohorts"
    twins = centile.read(folder / "qtim/fs5.3_ses-01.tsv", folder / "qtim/participants.tsv")
    children = centile.read(folder / "smocc/smocc_200.csv")
    for name, table, options, known, strangers in (
        (
            "QTIM",
            twins,
            {"measures": "*thickness", "ignore": "group"},
            {"related": "family_id"},
            {},
        ),
        ("SMOCC", children, {"measures": "hgt"}, {}, {"id": "none"}),
    ):
        widths = []
        for given in (known, strangers):
            curves = centile.fit(table, workers=1, **options, **given).curves([50])
            widths.append(curves["high"] - curves["low"])
        z = centile.cv_scores(table, workers=1, **options, **known)["z"].dropna()
        print(
            f"{name}: bands {(widths[0] / widths[1]).median():.2f} times as wide; held-out z has "
            f"an SD of {z.std():.2f}, and {(z.abs() > 1.96).mean():.1%} are beyond 1.96"
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(f"Percent of bands that hold the true centiles {CENTILES}")
    for name in sys.argv[1:] or ["auto", "ols", "adapt", "cohorts"]:
        if name == "adapt":
            adapting(40)
        elif name == "cohorts":
            real_cohorts()
        else:
            fitting(name, 400)
