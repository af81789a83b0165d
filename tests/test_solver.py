"""The structured solver against plain dense algebra and general-purpose optimisers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from centile.families import ALL_FAMILIES, FAMILIES
from centile.solver import cholesky, newton
from centile.solver import design as design_module
from centile.solver.arrow import Arrow
from centile.solver.design import Design
from centile.solver.likelihood import Likelihood, fit_likelihood, loglik_derivatives
from centile.solver.pilot import Pilot
from centile.solver.smoothing import Smoothing
from centile.terms.formula import parse_formula
from centile.terms.structure import learn_structure
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import Factor, Numeric

VARIABLES = {
    "age": Numeric(0, 1, 0, 1, 0.5),
    "icv": Numeric(0, 1, 0, 1, 0.5),
    "sex": Factor(("F", "M"), 0),
    "site": Factor(tuple("abcdefg"), 0),
    "scanner": Factor(tuple("xyz"), 0),
}
FORMULAS = [
    ["sex + s(age, by=sex, k=6) + icv + random(site)", "s(age, k=5) + random(site)", "1", "1"],
    ["poly(age, 2) + site", "sex", "age", "1"],
    ["s(icv, k=5) + random(scanner) + random(site)", "1", "random(site)", "sex"],
    ["1", "1", "1", "1"],
    ["random(site) + random(site, slope=age)", "random(site, slope=icv)", "1", "1"],
]


def problem(formulas, rng, n=160):
    covariates = {
        name: rng.integers(len(v.levels), size=n) if isinstance(v, Factor) else rng.random(n)
        for name, v in VARIABLES.items()
    }
    structure, penalties = learn_structure(
        list(map(parse_formula, formulas)), covariates, VARIABLES
    )
    matrices = []
    for k, predictor in enumerate(structure.predictors):
        x = np.zeros((n, structure.size))
        basis = predictor.basis(covariates, VARIABLES).matrix()
        x[:, structure.starts[k] : structure.starts[k + 1]] = basis @ predictor.transform
        for index, (parameter, slope) in enumerate(structure.grouped):
            effect = (parameter == k) * (2 * covariates[slope][:, None] - 1 if slope else 1)
            x[:, structure.effects(index)] = np.eye(7)[covariates["site"]] * effect
        matrices.append(x)
    signal = np.sin(5 * covariates["age"]) + rng.normal(0, 0.6, 7)[covariates["site"]]
    return Design(structure, covariates), Smoothing(structure, penalties), matrices, signal


def dense_information(family, y, used, matrices, coefficients):
    parts = family.derivatives(y, [x @ coefficients for x in matrices]).information
    return sum(
        left.T @ ((parts[min(j, k), max(j, k)] * used)[:, None] * right)
        for j, left in enumerate(matrices)
        for k, right in enumerate(matrices)
    )


@given(st.sampled_from(FORMULAS), st.sampled_from([40, 3000]), st.integers(0, 10**6))
def test_structured_algebra_matches_dense_algebra(formulas, panel_rows, seed):
    rng, family = np.random.default_rng(seed), FAMILIES["shasho"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(design_module, "PANEL_ROWS", panel_rows)
        design, smoothing, matrices, _ = problem(formulas, rng)
    y, used = rng.normal(size=(160, 2)), rng.random((160, 2)) > 0.2
    coefficients = rng.normal(0, 0.05, (2, design.structure.size))
    ridge = rng.uniform(200, 400, coefficients.shape)
    at = loglik_derivatives(Likelihood(family, design, smoothing, y, used), coefficients)
    covariance, definite = at.information.inverse(ridge)
    grid = design.covariance_grid(covariance)
    with pytest.MonkeyPatch.context() as patch:
        if seed % 4 < 2:  # Tables this small would otherwise hardly ever be sparse.
            patch.setattr("centile.solver.panel.SMALL", 0)
        patch.setattr("centile.solver.panel.WIDE", 2 if seed % 2 else 30)
        parts = [panel.quadratic_parts(grid) for panel in design.panels]
    assert definite.all()
    for m in range(2):
        plain = family.derivatives(y[:, m], [x @ coefficients[m] for x in matrices])
        score = sum(x.T @ (s * used[:, m]) for x, s in zip(matrices, plain.score, strict=True))
        information = dense_information(family, y[:, m], used[:, m], matrices, coefficients[m])
        inverse = np.linalg.inv(information + np.diag(ridge[m]))
        assert at.log_likelihood[m] == pytest.approx(plain.log_density @ used[:, m])
        np.testing.assert_allclose(at.score[m], score, atol=1e-9)
        np.testing.assert_allclose(covariance.times(at.score)[m], inverse @ score, atol=1e-10)
        np.testing.assert_allclose(covariance.diagonal()[m], np.diag(inverse), atol=1e-12)
        for j, k in parts[0]:
            expected = np.vecdot(matrices[j] @ inverse, matrices[k]) / (1 + (j == k))
            actual = np.concatenate([part[j, k][:, m] for part in parts])
            np.testing.assert_allclose(actual, expected, atol=1e-12)


def dense_pass(family, y, weights, matrices, coefficients, covariance):
    """The log likelihood of one measure, its score and information, and the REML gradient."""
    used = weights > 0
    y, weights, matrices = y[used], weights[used], [x[used] for x in matrices]
    eta = [x @ coefficients for x in matrices]
    log_density, scores, parts = family.derivatives(y, eta)
    variance = np.vecdot(matrices[0] @ covariance, matrices[0])
    leverage = np.clip(variance * parts[0, 0] * weights, 0, 1)
    return (
        log_density @ weights,
        sum(x.T @ (score * weights) for x, score in zip(matrices, scores, strict=True)),
        dense_information(family, y, weights, matrices, coefficients),
        [x.T @ leverage for x in matrices],
    )


def as_dense(arrow, m):
    _, r, _, g = arrow.blocks.shape
    blocks = (arrow.blocks[m][:, :, :, None] * np.eye(g)).swapaxes(1, 2).reshape(r * g, r * g)
    return np.block([[arrow.dense[m], arrow.cross[m].T], [arrow.cross[m], blocks]])


@pytest.mark.parametrize(
    ("name", "formulas"),
    [(name, FORMULAS[0]) for name in ALL_FAMILIES] + [("shasho", f) for f in FORMULAS[1:]],
)
def test_a_pass_with_weights_gaps_and_leverage_matches_a_dense_one(name, formulas, monkeypatch):
    monkeypatch.setattr(design_module, "PANEL_ROWS", 90)
    monkeypatch.setattr(Design, "shares", [slice(0, 33), slice(33, 101), slice(101, 160)])
    rng, family = np.random.default_rng(4), ALL_FAMILIES[name]
    design, smoothing, matrices, _ = problem(formulas[: len(family.links)], rng)
    y = rng.uniform(0.4, 0.9, (160, 12))
    weights = rng.uniform(0.2, 2, y.shape) * (rng.random(y.shape) > 0.2)
    y[weights == 0] = 1e300
    chosen = np.array([0, 1, 2, 4, 5, 6, 7, 9, 10, 11])  # More than fill one vector
    coefficients = rng.normal(0, 0.01, (10, design.structure.size))
    coefficients[:, design.structure.starts[:-1]] += [0.7, -0.5, 0.3, 0.6][: len(family.links)]
    likelihood = Likelihood(family, design, smoothing, y, weights, restricted=True)
    # Any covariance will do. This one is wide enough for some leverages to be clipped.
    ridge = np.full(coefficients.shape, 3.0)
    gram = design.location_gram[np.zeros(10, dtype=int)]
    gram = Arrow(
        *(
            part * np.logspace(-2, 0, 10).reshape(-1, *[1] * (part.ndim - 1))
            for part in vars(gram).values()
        )
    )
    with np.errstate(all="ignore"):
        at = likelihood(chosen, coefficients, gram.inverse(ridge)[0])
    for m, k in enumerate(chosen):
        covariance = np.linalg.inv(as_dense(gram, m) + np.diag(ridge[m]))
        total, score, information, leverages = dense_pass(
            family, y[:, k], weights[:, k], matrices, coefficients[m], covariance
        )
        shapes = [(x @ coefficients[m]).mean(keepdims=True) for x in matrices[2:]]
        widening = [0, 1, *family.spread_gradient(shapes)]
        reml_gradient = sum(a * b for a, b in zip(widening, leverages, strict=False))
        assert at.log_likelihood[m] == pytest.approx(total, rel=1e-12)
        np.testing.assert_allclose(at.score[m], score, atol=1e-8)
        np.testing.assert_allclose(as_dense(at.information, m), information, atol=1e-4, rtol=1e-9)
        np.testing.assert_allclose(at.reml_gradient[m], reml_gradient, atol=1e-7)


def test_a_shape_that_changes_only_between_panels_is_not_taken_for_a_constant(monkeypatch):
    monkeypatch.setattr(design_module, "PANEL_ROWS", 20)
    family, covariates = FAMILIES["shasho"], {"sex": np.repeat([0, 1], 20)}
    formulas = list(map(parse_formula, ["1", "1", "sex", "1"]))
    structure, penalties = learn_structure(formulas, covariates, VARIABLES)
    design, smoothing = Design(structure, covariates), Smoothing(structure, penalties)
    y, coefficients = np.linspace(-1, 2, 40)[:, None], np.full((1, structure.size), 0.3)
    at = loglik_derivatives(Likelihood(family, design, smoothing, y, y < 9), coefficients)
    eta = [design.predict(coefficients, k) for k in range(4)]
    assert at.log_likelihood[0] == pytest.approx(family.log_density(y, eta).sum())


@pytest.mark.parametrize(
    ("p", "r", "g"), [(1, 0, 0), (6, 0, 0), (8, 1, 3), (13, 3, 4), (160, 1, 2)]
)
def test_the_compiled_inverse_matches_a_dense_one_and_sees_indefinite_matrices(p, r, g):
    rng, m = np.random.default_rng(6), 11
    x, b = rng.normal(size=(m, p, 3 * p)), rng.normal(size=(m, g, r, 9))
    arrow = Arrow(x @ x.mT, rng.normal(0, 0.2, (m, r * g, p)), (b @ b.mT).transpose(0, 2, 3, 1))
    ridge, vectors = rng.uniform(1, 2, (2, m, p + r * g))
    ridge[3, 0] = ridge[9, -1] = -1e3
    covariance, step = cholesky.solve(arrow, ridge, vectors, True)
    np.testing.assert_array_equal(cholesky.solve(arrow, ridge, vectors, False)[1], step)
    definite = np.isfinite(step[:, 0])
    assert np.flatnonzero(~definite).tolist() == [3, 9]
    for k in np.flatnonzero(definite):
        inverse = np.linalg.inv(as_dense(arrow, k) + np.diag(ridge[k]))
        np.testing.assert_allclose(covariance.dense[k], inverse[:p, :p], atol=1e-13)
        np.testing.assert_allclose(covariance.diagonal()[k], np.diag(inverse), atol=1e-13)
        np.testing.assert_allclose(covariance.times(vectors)[k], inverse @ vectors[k], atol=1e-13)
        np.testing.assert_allclose(step[k], inverse @ vectors[k], atol=1e-13)


def solve(family, design, smoothing, y):
    start = np.zeros((1, design.structure.size))
    used = np.ones((len(y), 1), dtype=bool)
    likelihood = Likelihood(family, design, smoothing, y[:, None], used)
    return fit_likelihood(likelihood, newton.Start(start, smoothing.centre[None]))


@pytest.mark.parametrize("name", ["shash", "shasho", "shasho2"])
def test_solution_is_the_penalised_maximum(name):
    rng, family = np.random.default_rng(3), FAMILIES[name]
    design, smoothing, matrices, signal = problem(FORMULAS[0], rng, n=500)
    y = signal + rng.standard_t(7, 500)
    solution = solve(family, design, smoothing, y)
    root = np.sqrt(smoothing.precision(solution.log_variance)[0] + 50)

    def loss(scaled):
        b = scaled / root
        penalty = (root**2 - 50) @ b**2 / 2
        return penalty - family.log_density(y, [x @ b for x in matrices]).sum()

    best = optimize.minimize(loss, np.zeros(len(root)))
    assert solution.converged[0]
    assert loss(solution.coefficients[0] * root) == pytest.approx(best.fun, abs=1e-4)


def test_smoothing_maximises_the_restricted_likelihood():
    rng = np.random.default_rng(5)
    design, smoothing, (x, _), signal = problem(["s(age) + random(site)", "1"], rng, n=2000)
    y = signal + rng.normal(size=2000)
    solution = solve(FAMILIES["normal"], design, smoothing, y)
    keep = design.structure.parameter_of == 0
    x, members = x[:, keep], smoothing.members[keep]

    def restricted_deviance(logs):
        precision, noise = members @ np.exp(-logs[:2]), np.exp(logs[2])
        matrix = x.T @ x / noise + np.diag(precision)
        b = np.linalg.solve(matrix, x.T @ y / noise)
        fit = np.sum((y - x @ b) ** 2) / noise + precision @ b**2
        return fit + np.linalg.slogdet(matrix)[1] + members.sum(0) @ logs[:2] + len(y) * logs[2]

    best = optimize.minimize(restricted_deviance, np.zeros(3), method="Nelder-Mead")
    np.testing.assert_allclose(solution.log_variance[0], best.x[:2], atol=0.03)


def test_running_out_of_passes_is_not_convergence(monkeypatch):
    rng = np.random.default_rng(1)
    design, smoothing, _, signal = problem(FORMULAS[0], rng)
    monkeypatch.setattr(newton, "MAX_PASSES", 2)
    assert not solve(FAMILIES["shasho"], design, smoothing, signal + rng.normal(size=160)).converged


def test_the_solver_needs_only_a_function():
    """A quadratic log likelihood, with no data behind it, under a fixed normal prior."""
    covariates, rng = {"age": np.linspace(0, 1, 30)}, np.random.default_rng(2)
    terms = [TermSpec("poly", "age", size=3, shrink=Prior(0.5, 0))]
    structure, penalties = learn_structure([terms, []], covariates, VARIABLES)
    prior, size = Smoothing(structure, penalties), structure.size
    peaks, root = rng.normal(0, 0.3, (3, size)), rng.normal(size=(size + 4, size))
    curvature = root.T @ root

    def evaluate(measures, coefficients, covariance):
        m, score = len(measures), (peaks[measures] - coefficients) @ curvature
        blocks = np.tile(curvature, (m, 1, 1)), np.zeros((m, 0, size)), np.zeros((m, 0, 0, 0))
        height = np.vecdot(score, coefficients - peaks[measures]) / 2
        return newton.Expansion(
            coefficients, height, score, Arrow(*blocks), np.zeros((m, 1)), 0 * score
        )

    start = newton.Start(np.zeros((3, size)), np.tile(prior.centre, (3, 1)))
    solution, ridge = newton.maximise(evaluate, prior, start), prior.precision(prior.centre)
    expected = np.linalg.solve(curvature + np.diag(ridge), curvature @ peaks.T).T
    assert solution.converged.all()
    np.testing.assert_allclose(solution.coefficients, expected, atol=1e-9)


def test_the_pilot_is_as_good_for_a_measure_that_few_people_have():
    rng = np.random.default_rng(8)
    design, smoothing, _, signal = problem(FORMULAS[0], rng, n=2_000)
    y, used = (signal + rng.normal(0, 0.2, 2_000))[:, None], np.arange(2_000)[:, None] < 200
    assert Pilot(design, smoothing).fit(y, used, 4).spread == pytest.approx(0.2, rel=0.2)
