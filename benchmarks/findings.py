"""False alarms and sensitivity of findings, on the public cohorts' cortical thickness.

With --all, it is on all of their regions.
"""

import logging
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from guards import cohorts

import centile

FOLDS, NEW_SITES, CONTROLS = 5, 6, 10


def lowered(model: centile.Model, people: pd.DataFrame, loss: np.ndarray) -> pd.DataFrame:
    """By so many SDs of each cell, whose SD is taken from its normal range."""
    scores = model.score(people)
    sd = ((scores["normal_high"] - scores["normal_low"]) / 3.92).to_numpy().reshape(len(people), -1)
    return people.assign(**(people[model.measures] - loss * sd))


def cross_validated(table: pd.DataFrame, measures: list[str]) -> dict[str, float]:
    rng, parts = np.random.default_rng(0), []
    fold = rng.permutation(len(table)) % FOLDS
    for k in range(FOLDS):
        model, people = (
            centile.fit(table[fold != k], measures=measures, workers=1),
            table[fold == k],
        )
        shape = len(people), len(model.measures)
        one = np.eye(shape[1], dtype=bool)[rng.integers(shape[1], size=shape[0])]
        bare = centile.Model([replace(each, joint=None) for each in model.submodels])
        parts.append(
            (
                model.findings(people),
                model.score(people, focal=True),
                model.score(lowered(model, people, 2 * one), focal=True)[one.ravel()],
                model.findings(lowered(model, people, np.ones(shape))),
                bare.findings(people),
                model.findings(people, measures=model.measures[3:5]),
            )
        )
    found, healthy, focal, diffuse, bare, narrow = map(pd.concat, zip(*parts, strict=True))
    cuts = healthy[["z", "z_focal"]].quantile(0.005)
    return {
        "any finding": 100 * found["finding"].mean(),
        "two measures": 100 * narrow["finding"].mean(),
        "no correlations": 100 * bare["finding"].mean(),
        "overall > 95": 100 * (found["overall_centile"].dropna() > 95).mean(),
        "SD of z_focal": healthy["z_focal"].std(),
        "SD of global_z": found["global_z"].std(),
        **{f"2 SD by {n}": 100 * (focal[n].dropna() < cut).mean() for n, cut in cuts.items()},
        "1 SD by global_z": 100 * (diffuse["global_z"].dropna() < -1.645).mean(),
    }


def at_new_sites(table: pd.DataFrame, measures: list[str]) -> dict[str, float]:
    """Each of the largest sites is left out in turn. QTIM's two sequences are its sites."""
    found: dict[str, list[pd.Series]] = {"adapted": [], "population": []}
    for site in table["site"].value_counts().index[:NEW_SITES]:
        model = centile.fit(table[table["site"] != site], measures=measures, workers=1)
        own = table[table["site"] == site]
        found["population"].append(model.findings(own, new_sites="population")["finding"].mean())
        for seed in range(3):
            people = own.sample(frac=1, random_state=seed)
            found["adapted"].append(
                model.adapt(people[:CONTROLS]).findings(people[CONTROLS:])["finding"].mean()
            )
    return {name: 100 * pd.Series(shares, dtype="Float64").mean() for name, shares in found.items()}


if __name__ == "__main__":
    logging.disable()
    results = {}
    for name, table in cohorts():
        if name in ("fcon1000", "ABIDE", "QTIM"):
            table = table[table.pop("healthy")]
            known = {column: centile.region(column) for column in table}
            measures = [
                n
                for n, r in known.items()
                if r and r.atlas != "global" and ("--all" in sys.argv or r.kind == "thickness")
            ]
            results[name] = cross_validated(table, measures) | at_new_sites(table, measures)
    print(pd.DataFrame(results).round(2).to_string())
