"""The SVC protocol of Ge et al. against a plain scikit-learn loop, and the time of reports."""

import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import FCON1000, command, timed
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import centile


def plain_auc(x: np.ndarray, y: np.ndarray, seed: int) -> float:
    scores = []
    for training, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
        scaler = StandardScaler().fit(x[training])
        svc = SVC(kernel="linear", class_weight="balanced").fit(
            scaler.transform(x[training]), y[training]
        )
        scores.append(roc_auc_score(y[test], svc.decision_function(scaler.transform(x[test]))))
    return float(np.mean(scores))


def main() -> None:
    logging.disable()
    table, rng = centile.read(FCON1000), np.random.default_rng(0)
    # One person is too few to check bare codes against.
    table["sex"] = table["sex"].map({0: "F", 1: "M"})
    model = centile.fit(table, measures="*_thickness")
    # Real scans, with a synthetic loss in 91 of them.
    people = table.sample(148, random_state=0).assign(dx=np.arange(148) < 91)
    people.loc[people["dx"], model.measures[:20]] -= 0.05
    # Without demographics nothing is adjusted for, so both do the same work.
    scores = model.score(people)[["row", "id", "measure", "z", "dx"]]
    x, y = scores["z"].to_numpy().reshape(148, -1), people["dx"].to_numpy()
    start = time.perf_counter()
    with threadpool_limits(1):
        theirs = np.mean([plain_auc(x, y, k) for k in range(100)])
        for k in range(1000):
            plain_auc(x, rng.permutation(y), k)
    loop = time.perf_counter() - start
    print(f"scikit-learn, one core: {loop:.1f} s, AUC {theirs:.3f}")
    for workers in (1, 2):
        run = partial(centile.predict, scores, control=False, workers=workers)
        seconds, auc = timed(run, 1).wall, run().results["value"][0]
        print(f"{workers} cores: {seconds:.1f} s ({loop / seconds:.1f} times), AUC {auc:.3f}")

    with tempfile.TemporaryDirectory() as name:
        norms, one, many, page = (Path(name) / own for own in ("m", "1.csv", "100.csv", "p.html"))
        model.save(norms)
        centile.write(table[:1], one)
        centile.write(table[:100], many)
        for label, arguments in {
            "Scoring one person": ["score", norms, one, "-o", Path(name) / "s.csv"],
            "One report": ["report", norms, one, "--person", "*", "-o", page],
            "100 reports": ["report", norms, many, "--person", "*", "-o", name],
        }.items():
            print(f"{label}: {timed(partial(command, *arguments), 3).wall:.2f} s")
        print(f"A report is {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
