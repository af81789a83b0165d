"""Every method's numbers on a stored synthetic cohort, so that none changes unnoticed.

Goldens show that a result is the same, not that it is right. After a change that is meant to move
them, rewrite them with `python tests/test_golden.py`, and read the diff.
"""

from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import centile
from centile.methods import METHODS

GOLDEN = Path(__file__).parent / "golden"
TOLERANCE = 1e-6
"""Other BLAS kernels and NumPy versions move these numbers by under 1e-8."""
TABLES = ("scores", "curves", "summary", "sites", "change")
NUMBERS = "row age value z centile centile_low centile_high p_below p_above log_density".split()

FAMILIES = "normal shash shasho shasho2 bccg bct bcpe gg".split()
RECIPES = "centilebrain thalamic-univariate thalamic-multivariate".split()
# ComBat shrinks across measures, so it needs several. The ventricle takes auto's log scale.
SEVERAL = {"measures": ["*-Thalamus", "Left-Lateral-Ventricle"]}
FITS = {
    **{name: {"method": name} for name in METHODS},
    "auto": SEVERAL | {"covariates": "icv"},
    "thalamic-multivariate": {"method": "thalamic-multivariate", "covariates": "icv"},
    **{
        f"family {name}": {"family": name, "mu": "sex + s(age) + site", "sigma": "age"}
        for name in FAMILIES
    },
    **{f"recipe {name}": SEVERAL | {"recipe": name} for name in RECIPES},
    **{f"{name} with icv": {"method": name, "covariates": "icv"} for name in ("mfp", "blr", "gpr")},
    "formula": {"family": "normal", "mu": "poly(age, 3) + log(icv) + random(site, slope=age)"},
    "mfp with random sites": {"method": "mfp", "site_effect": "random"},
    "blr on a line": {"method": "blr", "basis": "linear"},
    "hbr with a shape": {"method": "hbr", "family": "shasho"},
    "outliers": {"outliers": 1.5},
    "outliers by site": {"outliers": 1.5, "outliers_by": "site"},
    **{
        f"head size {name}": {"head_size": name}
        for name in ("residual", "residual-within-site", "proportion")
    },
    "combat": SEVERAL | {"harmonize": "combat"},
    "combat-gam": SEVERAL | {"harmonize": "combat-gam"},
    "by sex": {"by": "sex"},
}


@cache
def people(part):
    table = pd.read_csv(GOLDEN / "synthetic-cohort.csv")
    return table[table.part == part].drop(columns="part").reset_index(drop=True)


@cache
def fitted(case):
    return centile.fit(people("reference"), **{"measures": "Left-Thalamus"} | FITS[case])


def scores(table):
    return table.filter(["id", "measure", *NUMBERS, "outlier", "status"])


def described(model, data, at=None):
    return {
        "scores": scores(model.score(data)),
        "curves": model.curves([2.5, 75], [25, 65], at).filter(
            ["measure", "sex", "age", "centile", "value", "low", "high"]
        ),
        "summary": model.summary().filter(["measure", "n", "edf", "deviance", "status"]),
    }


def adapted(case):
    model = fitted(case).adapt(people("new-site"))
    found = model.sites.query("site == 'new'").drop(columns="site_adjustment")
    return described(model, people("new-site")[:3], {"site": "new"}) | {"sites": found}


def new_sites(case, how):
    return {"scores": scores(fitted(case).score(people("new-site")[:3], new_sites=how))}


def change():
    table = fitted("auto").change(people("visits"), controls=people("visits")[4:])
    return {"change": table.drop(columns=["sex", "site", "icv", "site_adjustment"])[:9]}


def cross_validated():
    return {"scores": scores(centile.cv_scores(people("reference"), **FITS["auto"]))[:12]}


CASES = {
    **{case: lambda case=case: described(fitted(case), people("scored")) for case in FITS},
    "adapted": lambda: adapted("auto"),
    "adapted after combat": lambda: adapted("combat"),
    "population": lambda: new_sites("auto", "population"),
    "population of fixed sites": lambda: new_sites("ols", "population"),
    "average site": lambda: new_sites("auto", "average"),
    "change": change,
    "cv_scores": cross_validated,
}


@cache
def stored(name):
    return pd.read_csv(GOLDEN / f"{name}.csv")


def filled(table):
    """The cases share files, so each has blank columns that belong to others."""
    return table.mask(table == "").dropna(axis=1, how="all")


def test_every_method_and_case_has_a_golden():
    assert set(METHODS) <= set(stored("summary").case)
    assert {case for name in TABLES for case in stored(name).case} == set(CASES)


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_the_golden_ones(case):
    found = CASES[case]()
    assert set(found) == {name for name in TABLES if case in set(stored(name).case)}
    for name, table in found.items():
        table, golden = filled(table), filled(stored(name).query("case == @case").iloc[:, 1:])
        assert set(table) == set(golden), name
        for column in golden:
            if golden[column].dtype.kind == "f":
                # Centiles are in percent, so this is the same slack as a probability gets.
                slack = TOLERANCE * (100 if column.startswith("centile") else 1)
                assert_allclose(table[column], golden[column], TOLERANCE, slack, err_msg=column)
            else:
                ours, theirs = (t[column].astype("string").fillna("") for t in (table, golden))
                assert ours.tolist() == theirs.tolist(), column


if __name__ == "__main__":
    results = {case: make() for case, make in CASES.items()}
    for name in TABLES:
        tables = {case: found[name] for case, found in results.items() if name in found}
        whole = pd.concat(tables, names=["case"]).reset_index("case")
        whole.to_csv(GOLDEN / f"{name}.csv", index=False, lineterminator="\n")
