"""The commands. Each calls its Python twin with the options as given, and says what came of it."""

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from textwrap import fill
from typing import Annotated, Any, NamedTuple

import centile
from centile import options
from centile.cli.derive import Command
from centile.errors import InputError, counted, listing
from centile.notes import inform
lazy from centile.io.archive import check_model_output, is_archive
lazy from centile.published.catalogue import norms_name

ModelFile = Annotated[Path, "Give a model's file, or the name of ready norms, such as 'open'."]


class Job(Enum):
    """What a user has come to do. The help lists the commands under these, in this order."""

    START = "Try it out"
    SCORE = "Score a patient"
    BUILD = "Build norms"
    FOLLOW = "Follow people over time"
    GROUPS = "Compare groups"
    PLAN = "Plan a study"
    SHARE = "Look at, import and share models"


class Entry(NamedTuple):
    kind: type[options.Options]
    run: Command
    job: Job
    example: str


COMMANDS: dict[str, Entry] = {}


def command(kind: type[options.Options], job: Job, example: str) -> Callable[[Command], None]:
    """Adds a command to the parser, the help and the manual. `example` follows "centile"."""

    def add(run: Command) -> None:
        COMMANDS[run.__name__.rstrip("_")] = Entry(kind, run, job, f"centile {example}")

    return add


def _wrote(output: Path, detail: str = "") -> None:
    inform("wrote", f"Wrote {output}{detail}")


def _statuses(counts: Any) -> str:
    ordered = sorted(counts.items(), key=lambda item: -item[1])
    return f": {listing((f'{n:,} {name}' for name, n in ordered), 20)}."


def _maps_beside(model: Path) -> Path:
    return model.with_name(f"{model.stem}-maps")


@command(options.App, Job.START, "app")
def app(**given: Any) -> None:
    """Score people, build norms and explore charts in a web browser."""
    centile.app(**given)


@command(options.Demo, Job.START, "demo -o centile-demo")
def demo(**given: Any) -> None:
    """Fit a synthetic cohort, score its patients, and write the reports."""
    paths = centile.demo(**given)
    for path in paths:
        _wrote(path)
    inform("wrote", f"Start with one patient's report: open {paths[-1]} in a browser.")


@command(options.Norms, Job.SCORE, "norms")
def norms(**given: Any) -> None:
    """List the ready norms, which need no cohort of your own."""
    for each in centile.norms(**given).itertuples():
        place = "at hand" if each.at_hand else "downloaded on first use"
        print(
            f"{each.name} ({place})",
            f"People: up to {each.people:,}, scored from age {each.age_low:.3g} to "
            f"{each.age_high:.3g}",
            f"Measures: {each.measures}, from {each.software}",
            f"Licence: {each.licence}",
            fill(each.about, 98, subsequent_indent="  "),
            sep="\n  ",
            end="\n\n",
        )
    print("A name stands for a model's file, as in: centile info open")


@command(options.Collect, Job.BUILD, "collect subjects/ demographics.xlsx -o cohort.csv")
def collect(
    data: Annotated[list[Path], options.TABLES_HELP], /, *, output: Path, **given: Any
) -> None:
    """Gather segmentation folders and tables into one table."""
    table = centile.collect(*data, output=output, **given)
    _wrote(output, f": {counted(len(table), 'row')}, {counted(table.shape[1], 'column')}.")


@command(options.CheckTable, Job.BUILD, "check cohort.csv -o check")
def check(data: list[Path], /, *, output: Path | None = None, **given: Any) -> None:
    """Say what the data hold, and what in them looks wrong."""
    print(centile.check(data, output=output, **given))
    inform(
        "wrote", f"Wrote {output}" if output else "For figures and the full tables, add -o FOLDER."
    )


@command(options.Fit, Job.BUILD, "fit controls.csv --covariates icv -o norms.centile")
def fit(data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Fit centile curves to a table of healthy people."""
    check_model_output(output)
    if given.get("images"):
        maps = given.setdefault("maps", _maps_beside(output))
        centile.fit(data, output=output, **given)
        return _wrote(output, f", and maps in {maps}")
    left_out = given.pop("left_out", None)  # Nothing is written for a fit that fails.
    model = centile.fit(data, **given)
    if not (fitted := sum(int(submodel.usable.sum()) for submodel in model.submodels)):
        raise InputError("No measure could be fitted, for the reasons above.")
    model.save(output)
    if left_out:
        centile.write(model.left_out, left_out)
    elif len(model.left_out) > 6:
        inform("left_out", "To list all that was left out, add --left-out FILE.")
    return _wrote(
        output,
        f": {fitted:,} of {len(model.measures):,} measures fitted, on {model.people:,} people.",
    )


@command(options.Score, Job.SCORE, "score open patients.csv -o scores.csv")
def score(model: ModelFile, data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Say how unusual each person's values are, as z-scores and centiles."""
    loaded = centile.load(model)
    if given.get("wide"):
        _wrote(output, f": {len(loaded.score(data, output=output, **given)):,} people.")
    elif type(loaded) is centile.Model:
        _wrote(output, _statuses(loaded._write_scores(data, output=output, **given)))
    else:
        scores = loaded.score(data, output=output, **given)
        _wrote(output, _statuses(scores["status"].value_counts()))


@command(options.Curves, Job.SHARE, "curves norms.centile --figure charts.pdf -o curves.csv")
def curves(model: ModelFile, /, *, output: Path, **given: Any) -> None:
    """Write centile curves with their 95% bands, and draw them."""
    centile.load(model).curves(output=output, **given)
    for path in filter(None, [*map(given.get, ("parameters", "rates", "peaks", "figure")), output]):
        _wrote(path)


@command(options.Info, Job.SHARE, "info norms.centile")
def info(model: ModelFile, /, **given: Any) -> None:
    """Say in plain words what a model is."""
    print(centile.load(model).info(**given))


@command(options.Adapt, Job.SCORE, "adapt open controls.csv --set site=Oslo -o oslo.centile")
def adapt(model: ModelFile, controls: list[Path], /, *, output: Path, **given: Any) -> None:
    """Teach a model new sites, from a few healthy people at each."""
    loaded = centile.load(model)
    if type(loaded) is not centile.Model and "sites" not in given:
        given.setdefault("maps", _maps_beside(output))
    loaded.adapt(controls, output=output, **given)
    _wrote(output)


@command(options.Change, Job.FOLLOW, "change norms.centile visits.csv -o change.csv")
def change(model: ModelFile, data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Say how unusual each change between visits is, and what to expect at the next."""
    changes = centile.load(model).change(data, output=output, **given)
    _wrote(output, _statuses(changes["status"].value_counts()))
    if slopes := given.get("slopes"):
        _wrote(slopes)


@command(options.Import, Job.SHARE, "import lms.csv -o charts.centile")
def import_(
    files: Annotated[
        list[Path],
        "Give the lifespan charts' FIT files, the PCN charts' zip files and lists of sites, "
        "folders of those, or tables of L, M and S.",
    ],
    /,
    *,
    output: Path,
    **given: Any,
) -> None:
    """Turn published brain charts, or tables of L, M and S, into a model."""
    model = centile.import_model(*files, output=output, **given)
    _wrote(output, f", with {listing(model.measures, 12)}.")


@command(options.Combine, Job.SHARE, "combine left.centile right.centile -o both.centile")
def combine(
    models: Annotated[list[Path], "Give the files of the models."], /, *, output: Path, **given: Any
) -> None:
    """Put models of different measures into one file."""
    centile.combine(*models, output=output, **given)
    _wrote(output)


@command(options.Sample, Job.SHARE, "sample norms.centile --people 500 -o synthetic.csv")
def sample(model: ModelFile, /, *, output: Path, **given: Any) -> None:
    """Draw a synthetic cohort from a model."""
    centile.load(model).sample(output=output, **given)
    _wrote(output)


@command(
    options.Harmonize, Job.BUILD, "harmonize controls.csv --method combat-gam -o harmonised.csv"
)
def harmonize(data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Take the differences between sites out of a table, with ComBat."""
    centile.harmonize(data, output=output, **given)
    _wrote(output)


def _show(result: object, output: Path) -> None:
    print(result)
    _wrote(output / "report.html", ", with its tables.")


@command(options.Evaluate, Job.BUILD, "evaluate controls.csv --covariates icv -o evaluation")
def evaluate(data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Say whether a model fits healthy people that it has not seen."""
    named = norms_name(data[0]) and not data[0].exists()
    if "model" not in given and data[1:] and (named or is_archive(data[0])):
        given["model"], *data = data
    _show(centile.evaluate(data, output=output, **given), output)


@command(options.Compare, Job.BUILD, "compare controls.csv --methods auto,mfp -o comparison")
def compare(data: list[Path], /, *, output: Path, **given: Any) -> None:
    """Test several ways of fitting on the same people, and rank them."""
    _show(centile.compare(data, output=output, **given), output)


@command(options.CompareGroups, Job.GROUPS, "groups cv.csv scores.csv --control control -o groups")
def groups(scores: list[Path], /, *, output: Path, **given: Any) -> None:
    """Compare each group's scores with the controls'."""
    result: Any = centile.groups(scores, output=output, **given)
    print(result.round(2).to_string(index=False) if hasattr(result, "columns") else result)
    inform("wrote", f"Wrote the results to {output}")


@command(options.Predict, Job.GROUPS, "predict cv.csv scores.csv --control control -o prediction")
def predict(scores: list[Path], /, *, output: Path, **given: Any) -> None:
    """Test how well z-scores, and raw values, predict a diagnosis or symptoms."""
    _show(centile.predict(scores, output=output, **given), output)


@command(options.Report, Job.SCORE, "report open patients.csv --person '*' -o reports")
def report(
    model: ModelFile, data: list[Path] | None = None, /, *, output: Path, **given: Any
) -> None:
    """Write a report on a person, a cohort or a model, as a web page or a PDF."""
    paths = centile.report(model, data or None, output=output, **given)
    inform("wrote", f"Wrote {counted(len(paths), 'report')} to {output}")


@command(options.Simulate, Job.PLAN, "simulate --sizes 100,500 --methods auto,ols -o study")
def simulate(*, output: Path, **given: Any) -> None:
    """Measure how far fitted centiles are from the truth, on synthetic samples."""
    _show(centile.simulate(output=output, **given), output)


@command(options.Power, Job.PLAN, "power --centile 1 --error 0.5 --ages 60,75")
def power(*, output: Path | None = None, **given: Any) -> None:
    """Find how many people a centile needs, or how far a cut-off can be trusted."""
    print(centile.power(output=output, **given))
    inform("wrote", f"Wrote {output}" if output else "For a figure, add -o power.png.")
