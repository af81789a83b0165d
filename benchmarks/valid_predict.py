"""How often `predict` finds an effect in five synthetic designs, with none and with one.

Usage: valid_predict.py [STUDIES [DESIGN ...]]. Five studies share each reference.
"""

import io
import logging
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

import centile

MEASURES = [f"m{k}" for k in range(8)]
SHIFT, SHIFTED, SHARING = 1.2, 4, 5
# One repeat is the hardest case, since a mean of several varies less than the shuffles do.
PROTOCOL = {"folds": 3, "repeats": 1, "permutations": 40, "workers": 1}
ADULTS, OLD = (20, 80), (62, 80)
EVEN = [(site, 40, ADULTS) for site in "abcd"]
# The controls and the patients, each as (site, people, ages).
DESIGNS = {
    "balanced": (EVEN, [(site, 20, ADULTS) for site in "abcd"]),
    "adapted": (EVEN, [("new", 60, ADULTS)]),
    "older": ([("a", 130, (20, 62)), ("a", 30, OLD)], [("a", 80, OLD)]),
    "unbalanced": (
        [("a", 100, ADULTS), ("b", 45, ADULTS), ("c", 15, ADULTS)],
        [("a", 5, ADULTS), ("b", 15, ADULTS), ("c", 60, ADULTS)],
    ),
    "tied": (EVEN, [(site, 20, (40, 80)) for site in "abcd"]),
}


def studies(design: str, seed: int) -> Iterator[pd.DataFrame]:
    """On one reference, the results of several with no effect, and of one with an effect."""
    rng = np.random.default_rng([list(DESIGNS).index(design), seed])
    offsets = {site: rng.normal(0, 0.5, len(MEASURES) + 1) for site in [*"abcd", "new"]}

    def people(parts: list, group: str, shift: float = 0) -> pd.DataFrame:
        site = np.repeat([part[0] for part in parts], [part[1] for part in parts])
        age = np.concatenate([rng.uniform(*ages, n) for _, n, ages in parts])
        sex, n = rng.integers(0, 2, len(age)), len(age)
        z = np.column_stack(
            [0.5 * rng.normal(size=(n, 1)) + 0.87 * rng.normal(size=(n, 8)), rng.normal(size=n)]
        )
        z[:, :SHIFTED] -= shift
        z[:, -1] -= shift * z[:, :SHIFTED].mean(axis=1)
        # The symptom, which is last, follows site, age and sex as the measures do.
        z += [offsets[name] for name in site]
        z += (0.3 * sex - 0.01 * age - (np.maximum(age - 45, 0) / 25) ** 2)[:, None]
        values = np.minimum(np.round(60 + 6 * z), 58) if design == "tied" else 40 + 4 * z
        ids = [f"{group}-{own}-{k}" for k, own in enumerate(site)]
        return pd.DataFrame(values, columns=[*MEASURES, "symptom"]).assign(
            id=ids, age=age, sex=np.where(sex, "M", "F"), site=site, diagnosis=group
        )

    controls, patients = DESIGNS[design]
    reference = people(controls, "control")
    options = {"measures": MEASURES, "workers": 1}
    norms, held_out = centile.fit(reference, **options), centile.cv_scores(reference, **options)
    for k, shift in enumerate([0] * SHARING + [SHIFT]):
        model, scores = norms, [held_out]
        if design == "adapted":
            local = people([("new", 10, ADULTS)], "control")
            model = norms.adapt(local, cv_scores=(file := io.BytesIO()), workers=1)
            scores.append(pd.read_csv(io.BytesIO(file.getvalue())))
        scores.append(model.score(people(patients, "patient", shift)))
        found = centile.predict(scores, control="control", symptoms="symptom", **PROTOCOL)
        yield found.results.assign(shift=shift, study=seed * SHARING + k)


def main() -> None:
    logging.disable()
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    for design in sys.argv[2:] or DESIGNS:
        results = pd.concat(
            each for seed in range(count // SHARING) for each in studies(design, seed)
        )
        results = results.assign(
            found=100 * (results["p"] < 0.05),
            beats_raw=100 * (results["p_against_raw"] < 0.05),
            not_ok=100 * ~results["status"].isin(["ok", "baseline"]),
        )
        rates = results.groupby(["shift", "metric", "features"])
        any_q = results.query("shift == 0").groupby("study")["q"].min().lt(0.05).mean()
        print(f"{design}: any q < 0.05 in {any_q:.1%} of {count} studies with no effect")
        print(rates[["value", "found", "beats_raw", "not_ok"]].mean().round(2), flush=True)


if __name__ == "__main__":
    main()
