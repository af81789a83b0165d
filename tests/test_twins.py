"""Each option of each command does what its Python twin's does. All the data are synthetic.

A command with a case's options must give Python's result, and Python must give another result
without any one of them. So a command that ignores an option fails.
"""

import re
import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

import centile
from centile.cli import COMMANDS, main

OUT = Path("out")
MEASURES = ["Left-Thalamus", "Right-Thalamus", "Left-Hippocampus"]
THALAMI = ("Left-Thalamus", "Right-*")


# The inputs


def write_awkward(table):
    """Two files that are read rightly only with every option of AWKWARD."""
    keys = {"code": table.id, "round": table.visit}
    # Likelier headers pair the wrong people, so the ID cannot be guessed.
    decoy = table.id.str.replace("synthetic-", "x")
    lag = 300 * (table.visit - 1)
    people = {
        "subject": decoy,
        **keys,
        "t": ((table.age - table.visit + 1) * 12).round(),
        "lag": lag,
    }
    people |= {"g": table.sex.map({"M": 1, "F": 2}), "place": table.site, "dx": table.index % 2}
    people |= {"icv": table.icv, "arm": table.arm}
    with pd.ExcelWriter("people.xlsx") as book:
        pd.DataFrame(people)[::2].to_excel(book, sheet_name="draft", index=False)
        pd.DataFrame(people).to_excel(book, sheet_name="final", index=False)
    volumes = {name: table[name].map("{:,.0f}".format) for name in MEASURES}
    volumes = pd.DataFrame({"participant": decoy.to_numpy()[::-1], **keys, **volumes})
    volumes.to_csv("volumes.tsv", sep="\t", index=False)


def write_images(table):
    def save(values, name):
        nib.Nifti1Image(np.float32(values).reshape(3, 1, 1), np.eye(4)).to_filename(name)

    for name, values in zip(table.id, table[MEASURES].to_numpy(), strict=True):
        save(values, f"{name}.nii")
    save([1, 1, 0], "mask.nii")
    scans = table[["id", "age", "sex", "site", "arm"]].assign(scan=table.id + ".nii")
    centile.write(scans, "scans.csv")
    centile.write(scans[:16].rename(columns={"scan": "file"}).assign(site="new"), "new-scans.csv")
    model = centile.fit("scans.csv", images="scan", method="ols", output="voxels.centile")
    model.score("scans.csv", output="maps")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("twins")
    everyone = centile.synthetic_cohort(200, 3, MEASURES, patients=40, seed=2)
    everyone["arm"] = np.where(np.arange(240) % 8, "a", "b")
    everyone["cohort"] = everyone.diagnosis.map({"control": "well", "patient": "ill"})
    controls = everyone[:200].drop(columns=["diagnosis", "symptom_score", "cohort"])
    first = controls[:100].assign(visit=1)
    second = first.assign(visit=2, age=first.age + 1)
    second[MEASURES] *= rng.normal(1, 0.02, (100, 3))
    visits = pd.concat([first, second], ignore_index=True)
    small = visits.assign(**{name: visits[name] / 1000 for name in MEASURES})
    lms = pd.DataFrame({"t": [12, 36] * 2, "g": [1, 1, 2, 2], "L": 1, "M": [10, 14, 9, 13]})
    tables = {
        "everyone": everyone,
        "controls": controls.assign(skull=controls.icv + rng.normal(0, 5e4, 200).round()),
        "new-site": visits.assign(site="new"),
        "survey": controls.assign(w=1 + controls.index % 3, kin=controls.index // 2),
        "new-survey": first.assign(site="new", w=1 + first.index % 3, kin=first.index // 2),
        "retest": visits[visits.arm == "b"].assign(id=lambda table: table.id + "r"),
        "millilitres": small,
        "two-ages": first.assign(age_at_scan=first.age / 2 + 20),
        "one-odd-site": first.mask(first.site == "site01", small[:100]),
        "new-millilitres": small.assign(site="new"),
        "many": centile.synthetic_cohort(800, 3, MEASURES[:1], seed=2),
        "lms": lms.assign(S=0.1),
    }
    with chdir(folder):
        for name, table in tables.items():
            centile.write(table, f"{name}.csv")
        write_awkward(visits)
        write_images(controls[:48])
        fit = partial(centile.fit, controls, measures=MEASURES)
        fit(covariates="icv", cv_scores="cv.csv", output="norms.centile")
        fit(method="ols", output="lines.centile")
        bare = controls.assign(sex=1 * (controls.sex == "M"))
        centile.fit(bare, measures="icv", method="ols", output="bare.centile")
        fit(method="ols", measures="icv", output="icv.centile")
        fit(method="ols", site="none", output="siteless.centile")
        centile.write(centile.load("norms.centile").score(everyone), "scores.csv")
        centile.write(centile.load("lines.centile").score(everyone), "line-scores.csv")
        curves = {"truth": "linear", "n": 60, "repetition": 0, "centile": 5, "value": 5000}
        centile.write(pd.DataFrame(curves | {"age": [0, 100]}), "their-curves.csv")
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    shutil.rmtree(OUT, ignore_errors=True)


@pytest.fixture(autouse=True)
def undrawn_figures(monkeypatch):
    """Drawing is slow, so a figure's file holds the numbers that it would show."""

    def save(figure, file, **_):
        shown = [line.get_xydata() for axes in figure.axes for line in axes.lines]
        for dots in (dots for axes in figure.axes for dots in axes.collections):
            shown += [dots.get_offsets(), dots.get_facecolor()]
        numbers = b"".join(np.asarray(array).tobytes() for array in shown)
        (file.write if hasattr(file, "write") else Path(file).write_bytes)(numbers)

    monkeypatch.setattr(Figure, "savefig", save)


@pytest.fixture(autouse=True)
def small_demo(monkeypatch):
    monkeypatch.setattr("centile.api.demo.THALAMIC", MEASURES)


# The twins take a command's arguments and options, write its files, and return what it prints.


def reader(options):
    """Takes the options of `centile.read` out. The ID is a role too, so it stays."""
    how = {name: options.pop(name, None) for name in ("visit", "decimal", "sheet")}
    return lambda files: centile.read(*files, id=options.get("id"), **how) if files else None


def write_tables(result, names, output):
    """Pages are slow to draw, and are made from these tables."""
    for name in names.split():
        if len(table := getattr(result, name.replace("-", "_"))):
            centile.write(table, f"{output}/{name}.csv")
    return result


def demo(output, figures=None, **options):
    """The cohort and the model's figures alone, since the whole demo is slow."""
    cohort = centile.synthetic_cohort(measures=MEASURES, patients=80, **options)
    centile.write(cohort, f"{output}/synthetic-cohort.csv")
    if figures:
        model = centile.fit(cohort, where="diagnosis=control", covariates="icv")
        centile.report(model, output=f"{output}/model.html", figures=figures)
        Path(output, "model.html").unlink()


def norms(output):
    centile.norms(output=output)


def collect(*data, output, **options):
    centile.write(centile.collect(*data, **options), output)


def check(*data, output, **options):
    found = centile.check(list(data), **options)
    return write_tables(found, "sites missing suspects duplicates thin-ages", output)


def fit(*data, left_out=None, maps="out/model-maps", **options):
    model = centile.fit(reader(options)(data), **options)
    if "images" in options:
        model.write_maps(maps)
    if left_out:
        centile.write(model.left_out, left_out)


def score(model, *data, output, **options):
    model, table = centile.load(model), reader(options)(data)
    if isinstance(model, centile.ImageModel):
        model.score(table, output=output, **options)
    else:
        centile.write(model.score(table, **options), output)


def curves(model, output, parameters=None, figure=None, data=(), ages=None, **options):
    model, measures = centile.load(model), options.pop("measures", None)
    shared = {name: options[name] for name in ("centiles", "at") if name in options}
    centile.write(model.curves(ages=ages, measures=measures, **shared), output)
    if file := options.pop("rates", None):
        model.rates(ages, options.get("at"), measures=measures, output=file)
    if file := options.pop("peaks", None):
        model.peaks(options.get("at"), measures=measures, output=file)
    if parameters:
        centile.write(model.parameters(ages, options.get("at"), measures=measures), parameters)
    if figure:
        model.plot(measures, reader(options)(data), **options).savefig(figure)


def info(model, output, **options):
    centile.write(centile.load(model).summary(), output)
    return centile.load(model).info(**options)


def adapt(model, *data, output, sites=None, maps=None, **options):
    model, table = centile.load(model), reader(options)(data)
    if isinstance(model, centile.ImageModel):
        model.adapt(table, output=output, maps=maps or sites or "out/model-maps", **options)
        return
    adapted = model.adapt(table, **options)
    adapted.save(output)
    if sites:
        found = adapted.sites.query("site_adjustment == 'adapted'")
        centile.write(found.drop(columns="site_adjustment"), sites)


def change(model, *data, output, controls=(), slopes=None, **options):
    read = reader(options)
    if slopes:
        centile.load(model).slopes(read(data), controls=read(controls), output=slopes, **options)
    centile.write(
        centile.load(model).change(read(data), controls=read(controls), **options), output
    )


def import_(*files, output, **options):
    centile.import_model(*files, **options).save(output)


def combine(*models, output, **options):
    centile.combine(*models, **options).save(output)


def sample(model, output, **options):
    centile.write(centile.load(model).sample(**options), output)


def harmonize(*data, output, apply=(), **options):
    read = reader(options)
    centile.write(centile.harmonize(read(data), read(apply), **options), output)


def evaluate(*data, output, **options):
    result = centile.evaluate(reader(options)(data), **options)
    return write_tables(result, "metrics by-group calibration stability left-out", output)


def evaluate_with_page(*data, **options):
    return centile.evaluate(reader(options)(data), **options)


def compare(*data, output, **options):
    result = centile.compare(reader(options)(data), **options)
    return write_tables(result, "ranking metrics by-group learning age-bins left-out", output)


def groups(*scores, output, control=None, **options):
    result = centile.groups(scores, control=control, **options)
    return write_tables(result, "summary shifts extremes people sides correlations ancova", output)


def groups_of_maps(*folders, **options):
    centile.groups(folders, **options)


def predict(*scores, output, versus=None, **options):
    result = centile.predict({"z-scores": scores, **(versus or {})}, **options)
    return write_tables(result, "results roc runs", output)


def report(model, *data, **options):
    centile.report(model, reader(options)(data), **options)


def simulate(output, samples=None, model=None, **options):
    study = centile.simulate(**({"truths": centile.load(model)} if model else {}), **options)
    if samples:
        centile.write(study.samples(), samples)
    return write_tables(study, "overall by-age", output)


def power(output=None, model=None, **options):
    answer = centile.power(**({"truth": centile.load(model)} if model else {}), **options)
    if output:
        OUT.mkdir()
        answer.plot().savefig(output)
    return answer


def drawn(command):
    """Without `figures` it writes nothing, so that no page is drawn in vain."""

    def twin(*data, output, figures=None, **options):
        result = getattr(centile, command)(*data, **options)
        if figures:
            result.save(output, figures)
            # A page and its tables may hold timings.
            for path in filter(Path.is_file, Path(output).glob("*.[ch][st]*")):
                path.unlink()

    return twin


# The cases


class Case:
    """`tested` options are dropped one at a time. `given` ones stay, and so does the output.

    On the command line, a tuple has commas, and a list or a dict repeats its option.
    """

    def __init__(self, twin, line, output, given=(), **tested):
        self.twin, (self.command, *self.arguments), self.tested = twin, line.split(), tested
        self.options = dict(given) | tested | ({"output": f"out/{output}"} if output else {})

    def __repr__(self):
        return "-".join([self.command, *list(self.tested)[:2]])

    def words(self):
        words = [self.command, *self.arguments]
        for name, value in self.options.items():
            if isinstance(value, dict):
                value = [f"{key}={item}" for key, item in value.items()]
            for item in value if isinstance(value, list) else [value]:
                text = ",".join(map(str, item)) if isinstance(item, tuple) else str(item)
                words += [flag(name)] if isinstance(item, bool) else [flag(name), text]
        return words


def flag(name):
    return "--no-guards" if name == "guards" else "--" + name.replace("_", "-")


FILES = "people.xlsx volumes.tsv"
READING = {"id": "code", "visit": "round", "decimal": ".", "sheet": "final"}
AWKWARD = READING | {"age": "t", "age_unit": "months", "sex": "g", "sex_codes": "1=M,2=F"}
AWKWARD |= {"site": "place", "elapsed": "lag", "elapsed_unit": "days", "ignore": ("dx", "Right-*")}
SEVERAL_SITES = dict(AWKWARD)  # With one, there is nothing to harmonise.
AWKWARD |= {"set": {"place": "site01"}}
# Scoring takes every role from these, and so has nothing to ignore.
SCORED = {name: value for name, value in AWKWARD.items() if name != "ignore"}
CHOSEN = {"measures": THALAMI, "where": {"arm": "a"}}
PREPARING = {"outliers": 1.0, "outliers_by": "site", "head_size": "residual", "icv": "skull"}
PREPARING |= {"smooth": ("age", "icv"), "penalty": 0.5, "covariates": ("icv", "arm")}
PREPARED = PREPARING | {"harmonize": "combat-gam", "harmonize_by": "sex", "by": "sex"}
PREPARED |= {"laterality": True, "bilateral": True}
FORMULAS = {"family": "shasho", "sigma": "age", "nu": "sex", "tau": "sex", "site_effect": "fixed"}
ONE = {"measures": "Left-Thalamus"}
WEIGHTED = {"weights": "w", "related": "kin"}
BOUNDS = {"Left-Thalamus": "0:"}
QUICK = ONE | {"folds": 2}
FEW_RUNS = QUICK | {"control": "control", "repeats": 2, "permutations": 3}
STUDY = {"sizes": (60,), "methods": ("ols",), "repetitions": 2}

IN_PLACE_OF_SLOW_DEFAULTS = {"methods": "mfp", "repeats": 3, "permutations": 4, "repetitions": 3}

CASES = [
    Case(demo, "demo", "demo", seed=1, figures="svg"),
    Case(norms, "norms", "norms.csv"),
    Case(collect, f"collect {FILES}", "all.csv", **AWKWARD, where={"arm": "a"}),
    Case(check, f"check {FILES}", "check", **AWKWARD, **CHOSEN),
    Case(fit, f"fit {FILES}", "model", {"method": "ols"}, **AWKWARD, **CHOSEN),
    Case(fit, "fit controls.csv", "model", ONE, note="Synthetic", cv_scores="out/cv.csv"),
    Case(fit, "fit controls.csv", "model", method="ols", left_out="out/left.csv", **PREPARED),
    Case(fit, "fit survey.csv", "model", ONE, **WEIGHTED),
    Case(fit, "fit many.csv", "model", ONE, **FORMULAS),
    Case(fit, "fit controls.csv", "model", ONE, bounds=BOUNDS),
    Case(fit, "fit controls.csv", "model", ONE, method="blr", basis="linear"),
    Case(fit, "fit controls.csv", "model", ONE, method="window-fixed", window=20),
    Case(fit, "fit controls.csv", "model", ONE, recipe="centilebrain", mu="age"),
    Case(fit, "fit scans.csv", "model", images="scan", mask="mask.nii", maps="out/maps"),
    Case(score, f"score norms.centile {FILES}", "z.csv", **SCORED, measures=THALAMI, threshold=10),
    Case(score, "score norms.centile everyone.csv", "z.csv"),
    Case(score, "score norms.centile everyone.csv", "z.csv", focal=True, findings="out/found.csv"),
    Case(score, "score norms.centile everyone.csv", "z.csv", id="none"),
    Case(score, "score norms.centile new-site.csv", "z.csv", new_sites="population", wide=True),
    Case(score, "score norms.centile millilitres.csv", "z.csv", guards=False),
    Case(score, "score voxels.centile new-scans.csv", "z", images="file", new_sites="average"),
    Case(curves, "curves lines.centile", "curves.csv"),
    Case(
        curves,
        "curves lines.centile",
        "curves.csv",
        measures=THALAMI,
        centiles=(10, 60),
        ages=(30, 40),
        at={"sex": "F", "site": "site01"},
        parameters="out/parameters.csv",
    ),
    Case(
        curves,
        "curves lines.centile",
        "curves.csv",
        ONE | {"centiles": (10, 60), "at": {"sex": "F"}},
        figure="out/chart.png",
        data=FILES.split(),
        hue="arm",
        labels="a=Treated",
        **SCORED,
    ),
    Case(curves, "curves lines.centile", "c.csv", ONE, rates="out/r.csv", peaks="out/p.csv"),
    Case(info, "info norms.centile", "summary.csv", methods=True),
    *(
        Case(drawn(line.split()[0]), line, "drawn", given, figures="svg")
        for line, given in {
            "check controls.csv": ONE,
            "evaluate controls.csv": QUICK | {"method": "ols"},
            "compare controls.csv": QUICK | {"methods": "ols"},
            "groups scores.csv": ONE | {"control": "control"},
            "predict scores.csv": FEW_RUNS,
            "simulate": STUDY | {"truths": "linear", "centiles": (5,)},
        }.items()
    ),
    Case(groups, "groups scores.csv", "groups", ONE | {"control": "control"}, labels="patient=ET"),
    Case(predict, "predict scores.csv", "prediction", FEW_RUNS, labels="patient=ET"),
    Case(report, "report lines.centile", "model.html", ONE, figures="svg"),
    Case(report, "report norms.centile everyone.csv", "cohort.html", ONE, labels="patient=ET"),
    Case(adapt, f"adapt siteless.centile {FILES}", "model", **AWKWARD),
    Case(
        adapt,
        "adapt norms.centile new-site.csv",
        "model",
        where={"arm": "b"},
        cv_scores="out/cv.csv",
        sites="out/sites.csv",
        note="Synthetic",
    ),
    Case(adapt, "adapt norms.centile new-survey.csv", "model", **WEIGHTED),
    Case(adapt, "adapt norms.centile new-millilitres.csv", "model", guards=False),
    Case(adapt, "adapt voxels.centile new-scans.csv", "model", images="file", sites="out/maps"),
    Case(adapt, "adapt voxels.centile new-scans.csv", "model", images="file", maps="out/maps"),
    Case(change, f"change norms.centile {FILES}", "change.csv", **AWKWARD, **CHOSEN, interval=0.5),
    Case(
        change,
        "change norms.centile new-site.csv",
        "change.csv",
        controls=["retest.csv"],
        new_sites="average",
        slopes="out/slopes.csv",
    ),
    Case(
        curves,
        "curves lines.centile",
        "curves.csv",
        ONE | {"figure": "out/chart.png", "centiles": (10, 60), "at": {"sex": "F"}},
        controls=["retest.csv"],
        thrive=(2.5, 10),
        interval=2,
    ),
    Case(change, "change norms.centile millilitres.csv", "c.csv", CHOSEN, guards=False),
    Case(
        import_,
        "import lms.csv",
        "model",
        name="weight",
        note="Synthetic",
        age="t",
        age_unit="months",
        sex="g",
        sex_codes="1=M,2=F",
    ),
    Case(import_, "import FIT_GMV.rds", "model", fs_version="FS53"),
    Case(combine, "combine norms.centile icv.centile", "model"),
    Case(score, "score lines.centile two-ages.csv", "z.csv", ignore="age_at_scan"),
    Case(report, "report lines.centile two-ages.csv", "cohort.html", ONE, ignore="age_at_scan"),
    Case(
        curves,
        "curves lines.centile",
        "curves.csv",
        ONE | {"figure": "out/chart.png", "data": ["two-ages.csv"]},
        ignore="age_at_scan",
    ),
    Case(combine, "combine bare.centile", "model", sex_codes="0=F,1=M"),
    Case(fit, "fit one-odd-site.csv", "model", ONE | {"method": "ols"}, guards=False),
    Case(harmonize, "harmonize one-odd-site.csv", "table.csv", ONE, guards=False),
    Case(
        compare, "compare one-odd-site.csv", "comparison", QUICK | {"methods": "ols"}, guards=False
    ),
    Case(sample, "sample norms.centile", "people.csv"),
    Case(sample, "sample norms.centile", "people.csv", people=20, at={"sex": "F"}, seed=1),
    Case(harmonize, f"harmonize {FILES}", "table.csv", **SEVERAL_SITES, **CHOSEN),
    Case(harmonize, "harmonize controls.csv", "table.csv", ONE, set={"site": "site01"}),
    Case(
        harmonize, "harmonize controls.csv", "table.csv", method="combat-gam", by="sex", **PREPARING
    ),
    Case(harmonize, "harmonize controls.csv", "table.csv", CHOSEN, apply=["everyone.csv"]),
    Case(
        evaluate,
        f"evaluate {FILES}",
        "evaluation",
        **AWKWARD,
        **QUICK,
        where={"arm": "a"},
        seed=1,
        method="window-fixed",
        window=30,
    ),
    Case(
        evaluate,
        "evaluate controls.csv",
        "evaluation",
        {"folds": 2, "measures": THALAMI, "show": "Left-Thalamus"},
        method="blr",
        basis="linear",
        **PREPARED,
    ),
    Case(evaluate, "evaluate controls.csv", "evaluation", QUICK, recipe="centilebrain", mu="age"),
    Case(evaluate, "evaluate survey.csv", "evaluation", QUICK, **WEIGHTED),
    Case(evaluate, "evaluate many.csv", "evaluation", QUICK, **FORMULAS),
    Case(evaluate, "evaluate controls.csv", "evaluation", QUICK, bounds=BOUNDS),
    Case(
        evaluate,
        "evaluate new-millilitres.csv",
        "evaluation",
        ONE,
        model="lines.centile",
        new_sites="average",
        guards=False,
    ),
    Case(
        evaluate_with_page,
        "evaluate controls.csv",
        "evaluation",
        {"model": "lines.centile", "measures": THALAMI},
        show="Right-Thalamus",
    ),
    Case(
        compare,
        f"compare {FILES}",
        "comparison",
        {"methods": "window-fixed"},
        **AWKWARD,
        **QUICK,
        where={"arm": "a"},
        seed=1,
        window=30,
    ),
    Case(
        compare,
        "compare controls.csv",
        "comparison",
        {"methods": "blr", "folds": 2, "measures": THALAMI},
        basis="linear",
        **PREPARED,
    ),
    Case(compare, "compare survey.csv", "comparison", QUICK | {"methods": "ols"}, **WEIGHTED),
    Case(compare, "compare many.csv", "comparison", QUICK | {"methods": "gamlss"}, **FORMULAS),
    Case(compare, "compare controls.csv", "comparison", QUICK | {"methods": "auto"}, bounds=BOUNDS),
    Case(
        compare,
        "compare many.csv",
        "comparison",
        QUICK,
        methods=("ols",),
        mu="log(age)",
        covariate_sets=("none", "icv"),
        site_handling=("none",),
        sizes=(50, 80),
        age_bins=True,
        rank_by="mae",
    ),
    Case(
        groups,
        "groups scores.csv",
        "groups",
        control="well",
        group="cohort",
        clinical=("symptom_score", "icv"),
        covariates=("symptom_score",),
        threshold=10,
        **CHOSEN,
    ),
    Case(groups_of_maps, "groups maps", "groups", {"control": "a", "group": "arm"}, threshold=10),
    Case(
        predict,
        "predict scores.csv",
        "prediction",
        control="well",
        group="cohort",
        symptoms=("symptom_score", "icv"),
        versus={"lines": "line-scores.csv"},
        folds=2,
        repeats=2,
        permutations=3,
        components=1,
        seed=1,
        **CHOSEN,
    ),
    Case(
        report,
        f"report norms.centile {FILES}",
        "people",
        person=["synthetic-00001", "synthetic-00002"],
        controls=["cv.csv"],
        measures=THALAMI,
        threshold=10,
        **SCORED,
    ),
    Case(
        report,
        "report norms.centile new-millilitres.csv",
        "person.html",
        {"person": "synthetic-00001"},
        new_sites="population",
        guards=False,
    ),
    Case(report, "report norms.centile everyone.csv", "cohort.html", ONE, group="arm"),
    Case(
        simulate,
        "simulate",
        "study",
        truths=("linear",),
        **STUDY,
        centiles=(5, 50),
        design="uniform",
        age_range=(50, 70),
        redraw=True,
        seed=1,
        samples="out/samples.csv",
        curves="their-curves.csv",
    ),
    Case(
        simulate,
        "simulate",
        "study",
        STUDY,
        model="lines.centile",
        measure="Right-Thalamus",
        at={"sex": "M"},
    ),
    Case(
        simulate,
        "simulate",
        "study",
        {"truths": "linear", "methods": "ols", "centiles": (5,), "repetitions": 2},
        paper=True,
    ),
    Case(
        power,
        "power",
        "power.png",
        model="norms.centile",
        measure="Right-Thalamus",
        at={"sex": "M"},
        centile=5,
        ages=(50, 60),
        atrophy=20,
    ),
    Case(
        power,
        "power",
        None,
        people=40,
        truth="linear",
        method="ols",
        design="uniform",
        age_range=(50, 70),
        seed=1,
    ),
    Case(power, "power", None, {"truth": "linear", "method": "ols"}, error=5),
]
WITH_WORKERS = (
    "fit score curves adapt evaluate compare groups predict report simulate power".split()
)
GUARDED = {
    "score": "millilitres.csv -o out/z.csv",
    "adapt": "new-millilitres.csv -o out/model",
    "change": "millilitres.csv --where arm=a -o out/change.csv",
    "evaluate": "millilitres.csv --measures Left-Thalamus -o out/evaluation",
    "report": "millilitres.csv --person synthetic-00001 -o out/person.html",
}


def content(path):
    if path.suffix != ".csv":
        return path.read_bytes()
    # Timings differ from run to run.
    table = pd.read_csv(path, dtype=str)
    return table.drop(columns=table.filter(like="seconds").columns).to_csv()


def outcome(printed):
    """What a run printed and wrote. Its files are cleared for the next."""
    files = {path.as_posix(): content(path) for path in OUT.rglob("*") if path.is_file()}
    shutil.rmtree(OUT, ignore_errors=True)
    return files | ({} if printed is None else {"printed": str(printed).strip()})


def in_python(case, without=None):
    options = {name: value for name, value in case.options.items() if name != without}
    if without in IN_PLACE_OF_SLOW_DEFAULTS and case.command != "info":
        options[without] = IN_PLACE_OF_SLOW_DEFAULTS[without]
    try:
        return outcome(case.twin(*case.arguments, **options))
    except centile.InputError:
        if without is None:
            raise
        return outcome("refused")


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_each_option_has_its_twins_effect(case, capsys, request):
    if "FIT_GMV.rds" in case.arguments:
        charts = request.getfixturevalue("shared") / "data/published_models/brainchart"
        shutil.copyfile(charts / "original/FIT_GMV.rds", "FIT_GMV.rds")
    assert main(case.words()) == 0
    found, expected = outcome(capsys.readouterr().out), in_python(case)
    assert expected
    assert [name for name in expected if found.get(name) != expected[name]] == []
    assert [name for name in case.tested if in_python(case, without=name) == expected] == []


def options_of(command, capsys):
    assert main([command, "--help"]) == 0
    # An option starts its row of a panel. One that a description mentions is further in.
    return set(re.findall(r"^[│|] [* ]{0,3}(--[\w-]+)", capsys.readouterr().out, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_a_case(command, capsys):
    cases = [case for case in CASES if case.command == command]
    tested = {flag(name) for case in cases for name in case.tested}
    tested |= {"--output" for case in cases if "output" in case.options}
    tested |= {"--port", "--no-browser"} if command == "app" else set()  # In test_app.py.
    tested |= {"--workers"} if command in WITH_WORKERS else set()
    assert options_of(command, capsys) == tested


@pytest.mark.parametrize("command", WITH_WORKERS)
def test_workers_reaches_the_library(command, capsys):
    # It cannot change a result. Of groups, only the last case, of maps, uses it.
    *_, case = (case for case in CASES if case.command == command)
    assert main([*case.words(), "--workers", "0"]) == 2
    assert "workers must be 1 or more" in capsys.readouterr().err


# Known truths, which catch a fault that a command and its twin share


def run(line):
    return main(line.split())


def text_of(page):
    return " ".join(re.sub(r"<[^>]*>", " ", Path(page).read_text(encoding="utf-8")).split())


@pytest.mark.parametrize("command", GUARDED)
def test_guards_are_on_until_turned_off(command, capsys):
    line = f"{command} lines.centile {GUARDED[command]}"
    assert run(line) == 2
    assert "0.001 times the model's" in capsys.readouterr().err
    assert not OUT.exists()
    assert run(f"{line} --no-guards") == 0
    assert Path(line.split()[-1]).exists()


THRESHOLDS = pytest.mark.parametrize(("option", "cut"), [("", 2.5), ("--threshold 20", 20)])


@THRESHOLDS
def test_threshold_sets_the_probabilities_of_score(option, cut):
    # A value that lies on a curve is as likely to be truly under it as over it.
    on_curves = centile.load("lines.centile").curves(
        [cut, 100 - cut], 40, {"site": "site01"}, **ONE
    )
    people = on_curves[["age", "sex"]].assign(site="site01", **{"Left-Thalamus": on_curves.value})
    centile.write(people, "out/people.csv")
    assert run(f"score lines.centile out/people.csv -o out/z.csv {option}") == 0
    scores, low = pd.read_csv("out/z.csv"), on_curves.centile < 50
    assert scores.p_below.tolist() == pytest.approx(0.5 * low, abs=0.01)
    assert scores.p_above.tolist() == pytest.approx(0.5 * ~low, abs=0.01)


@THRESHOLDS
def test_threshold_sets_the_cut_off_of_groups(option, cut):
    assert run(f"groups scores.csv --control control -o out {option}") == 0
    scores = pd.read_csv("scores.csv")
    found = pd.read_csv("out/extremes.csv").set_index(["group", "measure"])
    for kind, sign in (("infranormal", 1), ("supranormal", -1)):
        beyond = sign * scores.z < norm.ppf(cut / 100)
        counts = beyond.groupby([scores.diagnosis, scores.measure]).sum()
        assert found[kind].to_dict() == counts.to_dict()


@THRESHOLDS
def test_threshold_sets_the_cut_off_of_a_persons_report(option, cut):
    model, at = centile.load("lines.centile"), {"sex": "F", "site": "site01"}
    levels = zip(MEASURES, (1, 10, 90), strict=True)
    values = {name: model.curves(level, 40, at, measures=name).value for name, level in levels}
    centile.write(pd.DataFrame(values).assign(id="a", age=40, **at), "out/a.csv")
    assert run(f"report lines.centile out/a.csv --person a -o out/a.html {option}") == 0
    under, over = {2.5: ("1 is", 0), 20: ("2 are", 1)}[cut]
    assert f"{under} under centile {cut}, and {over} over centile {100 - cut}" in text_of(
        "out/a.html"
    )


@THRESHOLDS
def test_threshold_sets_the_cut_off_of_a_cohorts_report(option, cut):
    assert run(f"report norms.centile everyone.csv -o out/cohort.html {option}") == 0
    z, limit = (
        pd.read_csv("scores.csv").query("diagnosis == 'patient'").z.dropna(),
        norm.isf(cut / 100),
    )
    under, over = (z < -limit).mean(), (z > limit).mean()
    expected = f"{under:.1%} of scores are under a z of {-limit:.2f}, and {over:.1%} over"
    assert expected in text_of("out/cohort.html")
