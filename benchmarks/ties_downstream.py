"""How often `groups` and `evaluate` find something in synthetic tied measures that have nothing.

python benchmarks/ties_downstream.py
"""

import logging

import numpy as np
import pandas as pd
from ties import TRUTHS

import centile

KINDS = ("ceiling, 45%", "lesions, gamma", "few counts")
COPIES = 150
GROUPS = {"10 young": (10, 0, 0.2), "30 of any age": (30, 0, 1), "500 old": (500, 0.7, 1)}


def healthy(name: str, people: int, first: float, last: float, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    t, male = rng.uniform(first, last, people), rng.integers(2, size=people)
    values = np.vstack([TRUTHS[k].quantile(rng.random((COPIES, people)), t, male) for k in KINDS])
    # Continuous measures show how much is due to the error that any fitted model has.
    plain = 50 - 7 * t**2 - male + (4 + 2 * t) * rng.standard_normal(values.shape)
    table = pd.DataFrame(values.T).add_prefix("y").join(pd.DataFrame(plain.T).add_prefix("yc"))
    ids, symptom = [f"{name} {k}" for k in range(people)], t + 0.2 * rng.standard_normal(people)
    sex = np.array(["F", "M"])[male]
    return table.assign(id=ids, age=20 + 60 * t, sex=sex, group=name, symptom=symptom)


def false_alarms(scores: pd.DataFrame) -> pd.DataFrame:
    found = centile.groups(scores, group="group", control="controls", clinical="symptom")
    tests = {
        "shift": (found.shifts, "p"),
        "extremes": (found.extremes.query("group != 'controls'"), "p_supranormal"),
        "correlation": (found.correlations, "p"),
    }
    shares = {
        f"{name} at {level}": 100 * (table[p] < level).groupby(table["group"]).mean()
        for name, (table, p) in tests.items()
        for level in (0.05, 0.005)
    }
    return pd.DataFrame(shares).round(1)


if __name__ == "__main__":
    logging.disable()
    model = centile.fit(healthy("reference", 1_000, 0, 1, 0), measures="y*", workers=1)
    controls = healthy("controls", 500, 0, 1, 1)
    others = [healthy(name, *group, seed) for seed, (name, group) in enumerate(GROUPS.items(), 2)]
    scores = model.score(pd.concat([controls, *others]), workers=1)
    continuous = scores["measure"].str.startswith("yc")
    print("Percent of tests under each level, for continuous measures")
    print(false_alarms(scores[continuous]).to_string())
    scores = scores[~continuous]
    print("For tied ones, with the ends of ties")
    print(false_alarms(scores).to_string())
    print("And of the midpoint's z alone")
    print(false_alarms(scores.drop(columns=["tie_low", "tie_high"])).to_string())
    judged = centile.evaluate(controls, model, measures=list(scores["measure"].unique()), workers=1)
    print(*judged.findings[:3], f"Mean SD of z: {judged.metrics['z_sd'].mean():.3f}", sep="\n")
