"""Adapters for PCNtoolkit, neuroHarmonize and scikit-learn. Prints the CPU seconds of each fit.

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


def main(peer: str, path: str, *measures: str) -> None:
    table = pd.read_csv(path)
    if peer == "combat-gam":
        jobs = [combat_gam(table, list(measures))]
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
