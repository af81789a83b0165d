"""How often the intervals of the peak age and of the rate hold the truth, on synthetic cohorts.

python benchmarks/milestones.py [STUDIES]
"""

import logging
import sys

import numpy as np
import pandas as pd

import centile

# Each truth's ages, its median, and the age of its peak.
TRUTHS = {
    "parabola": ((20, 80), lambda age: 100 - 0.012 * (age - 45) ** 2, 45),
    "fast rise, slow fall": (
        (6, 90),
        lambda a: 70 + 30 * (a / 30) ** 0.8 * np.exp(0.8 - a / 37.5),
        30,
    ),
    "childhood peak": ((1, 85), lambda age: 100 - 6 * np.log(age / 9) ** 2, 9),
    "hump": ((10, 80), lambda age: 80 + 20 * np.exp(-(((age - 35) / 22) ** 2)), 35),
    "cubic": ((18, 90), lambda a: 100 - (a - 40) ** 2 * (0.01 + 6e-5 * (a - 40)), 40),
    # These two had no part in the choice of the method.
    "sine": ((5, 75), lambda age: 90 + 12 * np.cos((age - 28) / 20), 28),
    "growth and loss": (
        (2, 90),
        lambda age: 110 * (1 - np.exp(-age / 6)) - 0.4 * age + 20,
        6 * np.log(110 / 6 / 0.4),
    ),
}
DESIGNS = {
    "500 people": (500, 0.07, {}),
    "3,000 people": (3_000, 0.07, {}),
    "1,500, skewed": (1_500, 0.2, {}),
    "1,500, by sex": (1_500, 0.07, {"by": "sex"}),
}


def coverage(truth: str, people: int, spread: float, options: dict, studies: int) -> dict:
    """Each study is a measure, with its own noise and its own effects of five sites."""
    (span, median, peak), rng = TRUTHS[truth], np.random.default_rng([people, 1])
    age, site, male = (
        rng.uniform(*span, people),
        rng.integers(5, size=people),
        rng.random(people) < 0.5,
    )
    shifts = rng.normal(0, 0.02, (5, studies))
    noise = (shifts - shifts.mean(axis=0))[site] + rng.normal(0, spread, (people, studies))
    values = pd.DataFrame((median(age) * (1 + 0.08 * male))[:, None] * np.exp(noise)).add_prefix(
        "y"
    )
    table = values.assign(age=age, sex=np.where(male, "M", "F"), site=[f"s{k}" for k in site])
    model = centile.fit(table, workers=1, **options)
    peaks, rates = model.peaks(), model.rates(np.linspace(*span, 21)[1:-1])
    true = (median(rates.age + 1e-4) - median(rates.age - 1e-4)) / 2e-4
    covered = (true * np.where(rates.sex == "M", 1.08, 1)).between(rates.low, rates.high)
    by_age = covered.groupby(rates.age).mean()
    return {
        "peak": 100 * ((peaks.low <= peak) & (peak <= peaks.high)).mean(),
        "blank": 100 * peaks.age.isna().mean(),
        "bias": peaks.age.mean() - peak,
        "width": (peaks.high - peaks.low).median(),
        "rate": 100 * covered.mean(),
        "worst age": 100 * by_age.min(),
        "best age": 100 * by_age.max(),
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    studies = int(sys.argv[1]) if sys.argv[1:] else 200
    found = {
        (truth, name): coverage(truth, *design, studies)
        for truth in TRUTHS
        for name, design in DESIGNS.items()
    }
    print(pd.DataFrame(found).T.round(1).to_string())
