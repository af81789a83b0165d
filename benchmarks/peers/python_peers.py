"""Adapters for PCNtoolkit, neuroHarmonize, scikit-learn and hea. Prints each fit's CPU seconds.

Run it with an interpreter that has them: python_peers.py PEER TABLE MEASURE...
"""

import sys
import tempfile
import time
from collections.abc import Callable

import pandas as pd

Job = Callable[[], object]


def pcntoolkit(kind: str, table: pd.DataFrame, measure: str) -> Job:
    import pcntoolkit as pcn

    basis = pcn.BsplineBasisFunction(degree=3, nknots=5)
    blr = {"basis_function_mean": basis, "fixed_effect": True}
    template = {
        "blr": lambda: pcn.BLR(**blr),
        "wblr": lambda: pcn.BLR(**blr, heteroskedastic=True, warp_name="warpsinharcsinh"),
        "hbr": lambda: pcn.HBR(cores=1, progressbar=False),
    }[kind]()
    data = pcn.NormData.from_dataframe("train", table, ["age"], ["sex", "site"], [measure])
    quiet = dict.fromkeys(["savemodel", "evaluate_model", "saveresults", "saveplots"], False)
    model = pcn.NormativeModel(template, save_dir=tempfile.mkdtemp(), **quiet)
    # Its own fit() also scores the table, which ours does not.
    model.predict = lambda data: data
    return lambda: model.fit(data)


def exact_gp(table: pd.DataFrame, measure: str) -> Job:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

    x = pd.DataFrame({"age": table["age"], "sex": table["sex"] == "M"}).astype(float)
    kernel = (
        ConstantKernel() * DotProduct(1, "fixed") + ConstantKernel() * RBF([1, 1]) + WhiteKernel()
    )
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    return lambda: process.fit((x - x.mean()) / x.std(), table[measure])


def combat_gam(table: pd.DataFrame, measures: list[str]) -> Job:
    from neuroHarmonize import harmonizationLearn

    covariates = table[["site", "age", "sex"]].rename(columns={"site": "SITE"})
    return lambda: harmonizationLearn(table[measures].to_numpy(), covariates, smooth_terms=["age"])


def hea_gam(table: pd.DataFrame, measure: str) -> Job:
    """The thalamic paper's model, with the formulas of mgcv.R."""
    import hea
    import polars as pl

    y = (table[measure] - table[measure].mean()) / table[measure].std()
    people = pl.DataFrame(table[["age", "sex", "site", "icv"]].assign(y=y).to_dict("list"))
    people = people.with_columns(pl.col("sex", "site").cast(pl.Categorical))
    mu = "y ~ sex + s(age, by=sex, bs='ps', k=10) + s(icv, by=sex, bs='ps', k=8) + s(site, bs='re')"
    formulas = [mu, "~ s(age, bs='ps', k=10)", "~ 1", "~ 1"]
    return lambda: hea.models.gam(
        formulas, data=people, family=hea.family.shash(), method="REML", optimizer="efs"
    )


def main(peer: str, path: str, *measures: str) -> None:
    table = pd.read_csv(path)
    if peer == "combat-gam":
        jobs = [combat_gam(table, list(measures))]
    elif peer == "hea":
        jobs = [hea_gam(table, measure) for measure in measures]
    else:
        jobs = [
            exact_gp(table, m) if peer == "gpr" else pcntoolkit(peer, table, m) for m in measures
        ]
    for job in jobs:
        start = time.process_time()
        job()
        print("seconds", (time.process_time() - start) * len(jobs) / len(measures))


if __name__ == "__main__":
    main(*sys.argv[1:])
