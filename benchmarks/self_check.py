"""How often a fit fails its own check: when it is right, on two humps, and on real cohorts.

python benchmarks/self_check.py [right] [humps] [real]
"""

import logging
import sys

import numpy as np
import pandas as pd
from guards import cohorts

import centile

RNG = np.random.default_rng(1)
SIZES = {50: 1000, 100: 1000, 300: 600, 1000: 300, 5000: 60, 50_000: 20}
"""People, and the measures of each shape."""
SHAPES = {
    "normal": lambda size, rng: rng.normal(size=size),
    "skewed": lambda size, rng: rng.gamma(4, 0.5, size),
    "log-normal": lambda size, rng: 20 * rng.lognormal(0, 0.7, size),
    "heavy-tailed": lambda size, rng: rng.standard_t(4, size),
    "close humps": lambda size, rng: rng.normal(size=size) + 2 * (rng.random(size) < 0.3),
}


def right() -> None:
    """The mean curves and the spread grows with age, but for `ols`, whose truth is its own."""
    for n, m in SIZES.items():
        age = RNG.uniform(20, 80, (n, 1))
        people = {"age": age[:, 0], "sex": RNG.choice(["F", "M"], n)}
        tables = {
            (name, "auto"): 30 - (age / 40) ** 2 + (0.7 + age / 150) * shape((n, m), RNG)
            for name, shape in SHAPES.items()
        }
        tables["rounded to 0.7 SD", "auto"] = np.round(tables["normal", "auto"] / 0.7) * 0.7
        tables["normal", "ols"] = 30 - age / 40 + RNG.normal(size=(n, 5 * m))
        for (name, method), y in tables.items():
            table = pd.DataFrame(y).add_prefix("y").assign(**people)
            failed = centile.fit(table, method=method, workers=1).summary()["failed_checks"]
            found = failed[failed != ""].value_counts().to_dict()
            print(f"{n} people, {name}, {method}: {sum(found.values())} of {len(failed)}", found)


def humps() -> None:
    """The percent of new people under centile 2.5, and over 97.5, unless it is `poor_fit`."""
    cases = [(share, gap) for share in (0.05, 0.1, 0.2, 0.3, 0.5, 0.8) for gap in (3, 4, 6, 10, 30)]

    def people(n: int) -> pd.DataFrame:
        values = {
            f"{share} at {gap:02}": 100 + RNG.normal(size=n) - gap * (RNG.random(n) < share)
            for share, gap in cases
        }
        return pd.DataFrame(values).assign(age=RNG.uniform(20, 80, n))

    results = {}
    for n in (100, 300, 1000, 5000):
        model = centile.fit(people(n), workers=1)
        scores = model.score(people(3000), guards=False).dropna(subset="z")
        tails = scores.groupby("measure", observed=True)["z"].agg(
            lambda z: f"{(z < -1.96).mean():.1%} {(z > 1.96).mean():.1%}"
        )
        status = model.summary().set_index("measure")["status"]
        results[n] = status.mask(status == "ok", tails)
    print(pd.DataFrame(results).to_string())


def real() -> None:
    for name, table in cohorts():
        controls = table[table.pop("healthy")]
        for icv in [None, "icv"][: 1 + ("icv" in table)]:
            people = controls if icv else controls.drop(columns="icv", errors="ignore")
            for method in ("auto", "ols"):
                fits = centile.fit(people, method=method, covariates=icv, workers=1).summary()
                fits = fits.set_index("measure")
                failed = fits["failed_checks"][fits["failed_checks"] != ""]
                print(f"{name}, {icv}, {method}: {len(failed)} of {len(fits)}", *failed.index[:6])
                if method == "auto":
                    print("   ", fits["status"].filter(regex="(?i)^WM.hypo").to_dict(), *failed)


if __name__ == "__main__":
    logging.disable()
    for part in sys.argv[1:] or ("right", "humps", "real"):
        {"right": right, "humps": humps, "real": real}[part]()
