"""What is compiled gives NumPy's numbers, and short cuts leave the fit where it was."""

import ctypes
import signal
import subprocess
import sys

import numpy as np
import pytest
from numba.core import caching
from scipy import special, stats

import centile
from centile.families import ALL_FAMILIES, FAMILIES
from centile.families.base import location_scale, standardised
from centile.families.normal import Normal
from centile.methods.auto import SUSPECT_RESIDUAL, Auto, tail_start
from centile.solver import compiling, lanes, likelihood
from centile.solver.tracing import trace


def compiled_values(function, x):
    program = trace(function, 1)
    tile = np.zeros((len(program.outputs), lanes.TILE * lanes.LANES))
    tile[0, : len(x)] = x
    pointer = tile.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    lanes.compiled(program, 0).ctypes(pointer, lanes.TILE)
    return tile[:, : len(x)]


def test_compiled_functions_are_numpys_out_to_the_ends_of_the_range():
    def functions(x):
        x *= 2
        bounded = np.clip(x, -1e100, 1e100)
        plain = [np.exp(x), np.log(x), np.sinh(x), np.cosh(x), np.tanh(x), np.arcsinh(bounded)]
        return [*plain, np.where(x > 1, -(x**3), np.sqrt(np.abs(x)))]

    sizes = np.append(np.logspace(-300, 300, 61), np.random.default_rng(0).lognormal(0, 2, 200))
    x = np.concatenate([sizes, -sizes, [0, 350, -350, 360, -360, np.inf, -np.inf, np.nan]])
    with np.errstate(all="ignore"):
        expected = functions(x.copy())
    found = compiled_values(functions, x)
    np.testing.assert_allclose(found[0], expected[0], rtol=2e-14, atol=1e-300)
    np.testing.assert_allclose(found, expected, rtol=2e-14, atol=2e-14)


@pytest.mark.parametrize(
    "function",
    [
        special.gammaln,
        np.sum,
        lambda x: x[0],
        lambda x: x if x > 0 else -x,
        lambda x: x**0.3,
        lambda x: x * (x > 0),
        lambda x: np.where(x, 1, 2),
        np.array,
    ],
)
def test_what_is_not_simple_arithmetic_is_left_to_numpy(function):
    assert trace(lambda x: [function(x)], 1) is None


def test_the_usual_families_are_compiled():
    found = {name for name, family in ALL_FAMILIES.items() if likelihood._program(family, (0, 1))}
    assert found == {"normal", "shash", "shasho", "shasho2", "shash-centred", "warped-normal"}


class Logistic(Normal):
    """Only the part that a fit's estimates rest on."""

    def __init__(self, tanh):
        self.tanh = tanh

    def derivatives(self, y, eta):
        u, precision = standardised(y, eta)
        pull = self.tanh(u / 2)
        log_density = np.log((1 - pull**2) / 4) - eta[1]
        return location_scale(u, precision, log_density, pull, (1 - pull**2) / 2)


@pytest.mark.parametrize("tanh", [np.tanh, lambda x: 2 * special.expit(2 * x) - 1])
def test_a_new_family_is_fitted_whether_or_not_it_can_be_compiled(cohort, tanh, monkeypatch):
    monkeypatch.setitem(FAMILIES, "normal", family := Logistic(tanh))
    assert bool(likelihood._program(family, ())) == (tanh is np.tanh)
    model = centile.fit(cohort, measures="Left-Thalamus", family="normal", mu="1")
    y = cohort["Left-Thalamus"]
    best = stats.logistic.logpdf(y, *stats.logistic.fit(y)).sum()
    assert model.summary().deviance[0] == pytest.approx(-2 * best, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "step"), [("_CacheLocator", "ensure_cache_path"), ("IndexDataCacheFile", "save")]
)
def test_a_kernel_runs_where_nothing_can_be_written(kind, step, monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(step)
        raise PermissionError

    def double(x: lanes.Vectors) -> None:
        lanes.store(x, 0, 2.0 * lanes.load(x, 0))

    monkeypatch.setattr(getattr(caching, kind), step, refuse)
    lanes.kernel(double)(x := np.ones((1, lanes.LANES)))
    assert refusals
    assert (x == 2).all()


@pytest.mark.parametrize(("ending", "size"), [("nbi", 0), ("nbc", 0), ("nbc", 500)])
def test_a_cache_that_was_cut_short_is_made_again(ending, size, tmp_path, monkeypatch):
    def double(x: lanes.Vectors) -> None:
        lanes.store(x, 0, 2.0 * lanes.load(x, 0))

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    lanes.kernel(double)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:size])
    lanes.kernel(double)(x := np.ones((1, lanes.LANES)))
    assert (x == 2).all()
    assert lanes.kernel(double).stats.cache_hits


def test_ctrl_c_is_not_lost_in_a_call_back_from_the_compiler():
    def compiler(*_, **__):
        return lambda _: ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()

    with pytest.raises(KeyboardInterrupt):
        compiling.cached(compiler, lambda: None, "void()", "")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_later_run_loads_kernels_quickly_and_can_still_compile(cohort):
    centile.fit(cohort)
    program = """
import sys, centile
centile.fit(centile.synthetic_cohort(100, 2, 1))
print("numba.np.arraymath" in sys.modules)
import numba, numpy as np
print(numba.njit(lambda x: np.median(x))(np.arange(5.0)), int(numba.config.OPT))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "2.0", "3"]


def test_a_compiler_that_is_switched_off_is_named(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    with pytest.raises(centile.InputError, match="NUMBA_DISABLE_JIT"):
        lanes.kernel(lambda: None)


def test_short_cuts_save_passes_and_leave_z_where_it_was(monkeypatch):
    table = centile.synthetic_cohort(2_500, 8, 8, seed=5)
    heavy = table.columns[-4:]
    table[heavy] += 60 * np.random.default_rng(5).standard_t(4, (len(table), 4))
    passes, found, one_pass = [], [], likelihood.loglik_derivatives

    def counted(own, coefficients, *rest):
        passes[-1] += len(coefficients)
        return one_pass(own, coefficients, *rest)

    monkeypatch.setattr(likelihood, "loglik_derivatives", counted)
    for many in (likelihood.MANY_VALUES, np.inf):
        monkeypatch.setattr(likelihood, "MANY_VALUES", many)
        passes.append(0)
        found.append(centile.fit(table, covariates="icv", workers=1).score(table).z)
    assert passes[0] < 0.7 * passes[1]
    np.testing.assert_allclose(*found, atol=0.002)


def test_the_tails_start_near_their_own_weight():
    log_tau, zero = np.array([0, -0.4, -0.9]), np.zeros(())
    z = np.random.default_rng(0).standard_normal((50_000, 1))
    values = Auto.family.quantile(z, [zero, zero, zero, log_tau])
    log_sigma, found = tail_start(values, np.abs(values) < SUSPECT_RESIDUAL)
    np.testing.assert_allclose(found, log_tau, atol=0.1)
    np.testing.assert_allclose(log_sigma, 0, atol=0.03)


def test_a_variance_that_creeps_stops_where_it_would_with_no_short_cuts(monkeypatch):
    # In this synthetic measure the restricted likelihood is all but flat in one variance.
    table = centile.synthetic_cohort(3_000, 20, 150, seed=18)
    table["region66"] += 100 * np.random.default_rng(18).standard_t(4, (3_000, 150))[:, 66]
    mu = "sex + s(age, by=sex) + s(icv, by=sex) + random(site)"
    options, found = {"family": "shasho", "mu": mu, "sigma": "s(age)", "measures": "region66"}, []
    for many in (likelihood.MANY_VALUES, np.inf):
        monkeypatch.setattr(likelihood, "MANY_VALUES", many)
        found.append(centile.fit(table, **options).score(table).z)
    np.testing.assert_allclose(*found, atol=0.001)
