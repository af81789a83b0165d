"""Ceilings, zeros, counts and percentages on synthetic truths, beside the family an expert picks.

    python benchmarks/ties.py [--peers]

The peers need Rscript with gamlss, gamlss.data and mgcv.
"""

import io
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import ONE_THREAD, PEERS
from scipy import stats
from scipy.special import expit, ndtr

import centile

PEOPLE, NEW_PEOPLE, MEASURES, PEER_MEASURES = 1_000, 3_000, 20, 5


class Truth(NamedTuple):
    quantile: Callable[[Any, Any, Any], Any]
    """Of a probability, age scaled from 0 to 1, and sex."""
    side: int
    """The open tail."""
    peer: str
    bounds: tuple[float, float] | None = None


def marks(top: float) -> Callable[..., Any]:
    return lambda u, t, male: np.clip(
        stats.norm(top - 7 * t**2 - male, 4 + 2 * t).ppf(u).round(), 0, 60
    )


def errors(u: Any, t: Any, male: Any) -> Any:
    mean, size = expit(-4.3 + 1.6 * t + 0.2 * male), 25
    table = stats.betabinom.cdf(np.arange(61)[:, None], 60, mean * size, (1 - mean) * size)
    return 60.0 - np.array([(table < 1 - row).sum(axis=0) for row in u])


def lesions(law: Callable[[Any], Any]) -> Callable[..., Any]:
    def quantile(u: Any, t: Any, male: Any) -> Any:
        none = expit(0.85 - 2.25 * t)
        sizes = law(np.exp(5 + 2 * t + 0.2 * male)).ppf(np.maximum(u - none, 0) / (1 - none))
        return np.where(u <= none, 0, sizes)

    return quantile


def counts(first: float, size: float) -> Callable[..., Any]:
    def quantile(u: Any, t: Any, male: Any) -> Any:
        mean = first * np.exp(1.8 * t + 0.2 * male)
        table = stats.nbinom.cdf(np.arange(int(150 * first))[:, None], size, size / (size + mean))
        return np.array([(table < row).sum(axis=0) for row in u], dtype=float)

    return quantile


def percent(u: Any, t: Any, male: Any) -> Any:
    mean = expit(2.6 - 1.6 * t**2 - 0.1 * male)
    return 100 * stats.beta(mean * 18, (1 - mean) * 18).ppf(u)


TRUTHS = {
    "ceiling, 10%": Truth(marks(55.7), -1, "censored"),
    "ceiling, 45%": Truth(marks(61.6), -1, "censored"),
    "beta-binomial marks": Truth(errors, -1, "BB"),
    "lesions, gamma": Truth(lesions(lambda m: stats.gamma(1.5, scale=m / 1.5)), 1, "ZAGA"),
    "lesions, log-normal": Truth(lesions(lambda m: stats.lognorm(0.9, scale=m)), 1, "hurdle"),
    "few counts": Truth(counts(0.3, 1), 1, "nb"),
    "many counts": Truth(counts(3, 2), 1, "nb"),
    "few counts, gamlss": Truth(counts(0.3, 1), 1, "NBI"),
    "many counts, gamlss": Truth(counts(3, 2), 1, "NBI"),
    "percentages": Truth(percent, -1, "betar", (0, 100)),
    "percentages, undeclared": Truth(percent, -1, "betar"),
}


def drawn(truth: Truth, people: int, seed: int, z: float | None = None) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    t, male = rng.random(people), rng.integers(2, size=people)
    u = rng.random((MEASURES, people)) if z is None else np.full((MEASURES, people), ndtr(z))
    table = pd.DataFrame(truth.quantile(u, t, male).T).add_prefix("y")
    return table.assign(age=20 + 60 * t, sex=np.array(["F", "M"])[male])


def r_output(*arguments: object) -> pd.DataFrame:
    command = ["Rscript", PEERS / "ties.R", *map(str, arguments)]
    done = subprocess.run(command, env=ONE_THREAD, text=True, stdout=subprocess.PIPE, check=True)
    return pd.read_csv(io.StringIO(done.stdout))


def against_peer(
    peer: str, tables: list[pd.DataFrame], scores: pd.DataFrame, seconds: float
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.csv", "test.csv")]
        for table, file in zip(tables, files, strict=True):
            table.loc[scores["row"].unique() if file is files[1] else slice(None)].to_csv(
                file, index=False
            )
        theirs = r_output(peer, *files, *scores["measure"].unique()[:PEER_MEASURES])
    ours = scores.groupby("measure")["log_density"].mean()[theirs["measure"]]
    gain = ours.mean() - theirs["log_score"].mean()
    return {"gain in log score": gain, "times faster": theirs["seconds"].mean() / seconds}


def fitted(table: pd.DataFrame, **options: Any) -> tuple[centile.Model, float]:
    """And the CPU seconds for each measure."""
    centile.fit(table, workers=1, **options)
    start = time.process_time()
    model = centile.fit(table, workers=1, **options)
    return model, (time.process_time() - start) / len(model.measures)


def study(truth: Truth) -> dict[str, float]:
    tables = [drawn(truth, PEOPLE, 1), drawn(truth, NEW_PEOPLE, 2)]
    model, seconds = fitted(tables[0], bounds=truth.bounds and {"y*": truth.bounds})
    scores = model.score(tables[1]).query("status == 'ok'")
    beyond = 100 * (truth.side * scores["z"] > 1.96)
    thirds = beyond.groupby(pd.qcut(scores["age"], 3), observed=True).mean()
    far = model.score(drawn(truth, 200, 3, 3.0 * truth.side))
    found = {
        "fitted": (model.summary()["status"] == "ok").sum(),
        "beyond": beyond.mean(),
        "least third": thirds.min(),
        "most third": thirds.max(),
        "3 SD flagged": 100 * (far["p_above" if truth.side > 0 else "p_below"] > 0.5).mean(),
        "log score": scores["log_density"].mean(),
        "ms": 1000 * seconds,
    }
    return found | (
        against_peer(truth.peer, tables, scores, seconds) if "--peers" in sys.argv else {}
    )


def lung_function() -> dict[str, float]:
    """FEV1 / FVC of boys, which is 1 for some. Each fifth is held out in turn."""
    table = r_output("lungFunction").rename(columns={"slf": "y"})[["age", "y"]]
    folds = []
    for k in range(5):
        tables = [table[table.index % 5 != k], table[table.index % 5 == k].reset_index(drop=True)]
        many = pd.concat(
            [tables[0], *(tables[0]["y"].rename(f"y{j}") for j in range(MEASURES - 1))], axis=1
        )
        model, seconds = fitted(many)
        scores = model.score(tables[1]).query("status == 'ok'")
        found = {
            "beyond": 100 * (scores["z"] < -1.96).mean(),
            "log score": scores["log_density"].mean(),
        }
        folds.append(
            found | {"ms": 1000 * seconds} | against_peer("BEINF1", tables, scores, seconds)
        )
    return dict(pd.DataFrame(folds).mean())


if __name__ == "__main__":
    logging.disable()
    results = {name: study(truth) for name, truth in TRUTHS.items()}
    results |= {"lungFunction": lung_function()} if "--peers" in sys.argv else {}
    print(pd.DataFrame(results).T.round(3).to_string())
