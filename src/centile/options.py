"""Every option, declared once: its name, type, default and help.

The public functions, the commands and the help of both all derive from these classes. This module
imports nothing heavy, so that `centile --help` is quick.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, FrozenInstanceError, dataclass, fields
from enum import Enum
from functools import cache
from typing import (
    IO,
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Protocol,
    Self,
    TypeAlias,
    cast,
    dataclass_transform,
    get_args,
)

from centile.errors import InputError, one_of
from centile.notes import Progress

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client
    from numpy.typing import ArrayLike

Form = Enum(
    "Form", "TEXT NUMBER COMMAS REPEATED INPUT INPUTS OUTPUT RANGE SERIES NAMED_FILES NAME_OR_FILE"
)
"""How an option is typed on a command line, where its Python type does not say."""


class HasSubmodels(Protocol):
    """A `centile.Model`, as the layers under it know it."""

    submodels: Sequence[Any]


PathLike = str | os.PathLike[str]
File = PathLike | IO[Any]
Source: TypeAlias = "pd.DataFrame | File"
Data: TypeAlias = "Source | Sequence[Source]"
ModelLike = HasSubmodels | File
Where = Mapping[str, object] | Sequence[str] | str
SexCodes = Mapping[str, str] | Mapping[int, str] | Mapping[int, int] | Mapping[str, int] | str
Ranges = Mapping[str, tuple[float | None, float | None] | str] | Sequence[str] | str
GroupLabels = Mapping[Any, str] | Sequence[str] | str
Threshold = float | tuple[float, float]
WorkersLike: TypeAlias = "int | str | Client | None"

Names = Annotated[Sequence[str] | str | None, Form.COMMAS]
Numbers = Annotated["ArrayLike | None", Form.COMMAS]
Conditions = Annotated[Where | None, Form.REPEATED]
OptionalData = Annotated["Data | None", Form.INPUTS]
Output = Annotated[File | None, Form.OUTPUT]
Folder = Annotated[PathLike | None, Form.OUTPUT]
AgeRange = Annotated[tuple[float, float] | None, Form.RANGE]

TABLES_HELP = "Tables, segmentation files or folders, which are joined or stacked."
Tables = Annotated["Data", Form.INPUTS, TABLES_HELP]
MeasureNames = Annotated[Names, "Names or glob patterns, such as '*_thickness'. By default, all."]
Rows = Annotated[
    Conditions,
    "Take the rows with COLUMN=VALUE, or with !=, <, <=, > or >=. Use VALUE,VALUE for several, no "
    "value for a blank, or * for all.",
]
At = Annotated[Conditions, "Hold a covariate at COLUMN=VALUE, such as sex=F."]
Ages = Annotated[Numbers, "Such as 60,70,80. By default, a grid across the reference's range."]
Adjustments = Annotated[
    Names, "Columns to adjust for, beyond age, sex and site. linear(x) or curved(x) sets the shape."
]
ImageColumn = Annotated[str | None, "A column of paths of NIfTI, MGH, GIFTI or CIFTI images."]
Guards = Annotated[bool, "Stop at values that look like other units, or swapped sex codes."]
Cutoff = Annotated[
    Threshold, Form.NUMBER, "The centile under which a value is low. Its mirror image is high."
]
Group = Annotated[str | None, "The column of groups. By default, the diagnosis."]
NamesOfGroups = Annotated[
    GroupLabels | None, Form.TEXT, "Names to show for the groups, as in 1=Control,2=Autism."
]
OwnWords = Annotated[str | None, "Your own words about the model, which info shows."]
HealthyVisits = Annotated[
    OptionalData, "Healthy people with repeat scans, in place of the model's own."
]
Seed = Annotated[int, "Sets the random numbers."]
TableOutput = Annotated[Output, "The table to write."]
ModelOutput = Annotated[Output, "The model file to write."]
ReportFolder = Annotated[Folder, "A folder for the tables and the report."]
ResumedFolder = Annotated[
    Folder, "A folder for the tables and the report. An interrupted run resumes from it."
]

USUAL_CENTILES = (1, 2.5, 5, 25, 50, 75, 95, 97.5, 99)
CHART_CENTILES = (5, 25, 50, 75, 95)
USUAL_THRESHOLD = 2.5
FIGURE_FORMATS = ("svg", "pdf", "png")


def _files(tables: str, page: bool = True) -> list[str]:
    return [f"{name}.csv" for name in tables.split()] + ["report.html"] * page


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """Each subclass is a frozen dataclass."""

    title: ClassVar[str]
    """The heading, in a command's help, of the options that this very class declares."""
    files_in_output: ClassVar[Sequence[str]] = ()
    """What it writes, if its output is a folder."""

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or dataclass would slowly write one.
        dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)

    # Written once here, since compiling them for every class would slow each command's start.
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = _signature(cast(Any, type(self))).bind(*arguments, **keywords)
        given.apply_defaults()
        vars(self).update(given.arguments)
        self._check()

    def _check(self) -> None:
        """For faults that would otherwise show only after the work is done."""

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field '{name}'")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    @classmethod
    def of(cls, given: object) -> Self:
        """This class's part of the options that a command was given."""
        names = [field.name for field in fields(cast(Any, cls)) if hasattr(given, field.name)]
        return cls(**{name: getattr(given, name) for name in names})


@cache
def _signature(kind: type) -> inspect.Signature:
    parameter = inspect.Parameter
    return inspect.Signature(
        [
            parameter(
                field.name,
                parameter.KEYWORD_ONLY if field.kw_only else parameter.POSITIONAL_OR_KEYWORD,
                default=parameter.empty if field.default is MISSING else field.default,
                annotation=field.type,
            )
            for field in sorted(fields(kind), key=lambda field: bool(field.kw_only))
        ]
    )


class Option(NamedTuple):
    parameter: inspect.Parameter
    type: Any
    form: Form | None
    help: str
    title: str | None


@cache
def declared_options(kind: type[Options]) -> Mapping[str, Option]:
    """Those that may be positional come first, and then those that the class itself declares."""
    found, ranks = {}, {}
    homes = {name: base for base in kind.__mro__[::-1] for name in inspect.get_annotations(base)}
    for name, parameter in _signature(cast(Any, kind)).parameters.items():
        hint, *forms, text = get_args(parameter.annotation)
        home = homes[name]
        ranks[name] = -1 if parameter.kind < parameter.KEYWORD_ONLY else kind.__mro__.index(home)
        found[name] = Option(
            parameter, hint, next(iter(forms), None), text, vars(home).get("title")
        )
    return {name: found[name] for name in sorted(found, key=ranks.__getitem__)}


class Watched(Options):
    progress: Annotated[
        Progress, "True for a progress bar, or a function to call with (label, done, total)."
    ] = False


class Run(Watched):
    workers: Annotated[
        "WorkersLike",
        Form.TEXT,
        "A number of cores (by default, all); or dask:N, slurm:N or a Dask scheduler.",
    ] = None


class Drawn(Options):
    figures: Annotated[
        str | None, "svg, pdf or png, to write each figure as a file of its own too."
    ] = None

    def _check(self) -> None:
        if self.figures is not None:
            one_of("format of figures", self.figures, FIGURE_FORMATS)
            if not isinstance(vars(self)["output"], str | os.PathLike):
                raise InputError("--figures needs a path as the output, to write them beside.")


class Files(Watched):
    title = "Reading the data"
    id: Annotated[str | None, "The ID column, if its header is unusual, or 'none'."] = None
    visit: Annotated[str | None, "The visit column, if its header is unusual."] = None
    decimal: Annotated[str | None, "The decimal mark, if 1,234 could be read two ways."] = None
    sheet: Annotated[str | None, "The sheet of a workbook with several."] = None
    set: Annotated[Conditions, "Give every row a value, as in site=Oslo."] = None


class AgeAndSex(Options):
    title = Files.title
    age: Annotated[str | None, "The age column."] = None
    age_unit: Annotated[str | None, "months, weeks or days, if ages are not in years."] = None
    sex: Annotated[str | None, "The sex column, or 'none'."] = None
    sex_codes: Annotated[SexCodes | None, Form.TEXT, "What the codes mean, as in 1=M,2=F."] = None


class Schema(AgeAndSex, Files):
    """What the user declares about a table."""

    title = Files.title
    site: Annotated[str | None, "The site column, or 'none'."] = None
    ignore: Annotated[Names, "Columns that get no role, are no measures, and stop nothing."] = None
    elapsed: Annotated[
        str | None, "A column of dates, or of the time since the age was recorded; or 'none'."
    ] = None
    elapsed_unit: Annotated[str | None, "years, months, weeks or days, for that time."] = None


class Scoring(Schema):
    """How a table is matched to a model."""

    guards: Guards = True
    new_sites: Annotated[
        str | None,
        "For sites that the model has not seen: population allows for the spread of sites, and "
        "average takes them to be the average site.",
    ] = None


class Preparing(Options):
    title = "Preparing the values"
    outliers: Annotated[float | None, "Leave out values beyond so many IQRs."] = None
    outliers_by: Annotated[str | None, "A factor whose levels each get their own IQR."] = None
    head_size: Annotated[str | None, "residual, residual-within-site or proportion."] = None
    icv: Annotated[str | None, "The head size column, if its header is unusual."] = None
    smooth: Annotated[Names, "ComBat-GAM's smooth covariates. By default, age."] = None
    penalty: Annotated[
        Mapping[str, float] | float | None, Form.NUMBER, "ComBat-GAM's alpha, if not by GCV."
    ] = None


class Modelling(Preparing):
    """What all the models of a comparison share."""

    title = "The model"
    measures: MeasureNames = None
    covariates: Adjustments = None
    bounds: Annotated[
        Ranges | None,
        Form.REPEATED,
        "A measure's possible range, as in MMSE=0:30. Either end may be left out.",
    ] = None
    family: Annotated[
        str | None,
        "normal, shash, shasho, shasho2, bccg, bct, bcpe, gg or beta. It implies gamlss.",
    ] = None
    mu: Annotated[
        str | None,
        "The location's formula, as in 'sex + s(age) + random(site)'. It implies gamlss.",
    ] = None
    sigma: Annotated[str | None, "The formula for the spread."] = None
    nu: Annotated[str | None, "The formula for the first shape parameter."] = None
    tau: Annotated[str | None, "The formula for the second shape parameter."] = None
    basis: Annotated[str | None, "linear or spline (the default), for blr and wblr."] = None
    site_effect: Annotated[str | None, "fixed or random."] = None
    window: Annotated[float | None, "A sliding window's size, in years or in percent."] = None
    by: Annotated[str | None, "A factor, such as sex, whose levels each get a model."] = None
    harmonize: Annotated[str | None, "combat or combat-gam, to take out sites first."] = None
    harmonize_by: Annotated[str | None, "A factor whose levels are harmonised apart."] = None
    laterality: Annotated[bool, "Also model (L - R) / (L + R) of each pair, as LI(name)."] = False
    bilateral: Annotated[bool, "Also model L + R of each left-right pair, as Sum(name)."] = False


class ModelSpec(Modelling):
    """What is to be fitted."""

    title = Modelling.title
    method: Annotated[
        str | None,
        "auto (the default), ols, mfp, lms, gamlss, blr, wblr, gpr, hbr, window-fixed, "
        "window-share, window-gaussian, or a preset such as shash-mu-sigma or dinga-4.",
    ] = None
    recipe: Annotated[str | None, "centilebrain, thalamic-univariate or thalamic-multivariate."] = (
        None
    )


class Subset(Schema, kw_only=False):
    data: Tables
    _: KW_ONLY
    where: Rows = None


class Collect(Schema):
    where: Rows = None
    output: TableOutput = None


class CheckTable(Subset, Drawn):
    files_in_output = _files("sites missing suspects duplicates thin-ages", page=False)
    measures: MeasureNames = None
    output: Annotated[Folder, "A folder for the figures and the full tables."] = None


class Healthy(Subset):
    guards: Guards = True


class Weighting(Options):
    title = Files.title
    weights: Annotated[str | None, "A column of sampling weights."] = None
    related: Annotated[str | None, "A column with a label that relatives share."] = None


class CvScores(Healthy, Weighting, ModelSpec, Run):
    note: OwnWords = None


class Fit(CvScores):
    output: ModelOutput = None
    images: ImageColumn = None
    mask: Annotated[PathLike | None, Form.INPUT, "An image that is not zero where to fit."] = None
    maps: Annotated[Folder, "A folder for maps of each voxel's status, centre and spread."] = None
    cv_scores: Annotated[
        Output,
        "A table (with images, a folder) for the reference's own scores, each from a fit "
        "without them.",
    ] = None
    left_out: Annotated[Output, "A table to write of every cell that the fit left out."] = None


class Score(Scoring, Run, kw_only=False):
    files_in_output = _files("scores", page=False)
    data: Tables
    _: KW_ONLY
    output: Annotated[Output, "The table of scores to write; with images, a folder."] = None
    measures: MeasureNames = None
    images: ImageColumn = None
    threshold: Cutoff = USUAL_THRESHOLD
    wide: Annotated[bool, "Give a row for each person, and a column of z for each measure."] = False
    focal: Annotated[bool, "Add z_focal, which is z given the person's other measures."] = False
    findings: Annotated[Output, "A table to write too, with each scan's findings."] = None


class Findings(Scoring, Run, kw_only=False):
    data: Tables
    _: KW_ONLY
    output: TableOutput = None
    measures: MeasureNames = None


class Ahead(Options):
    title = "Repeat visits on the chart"
    thrive: Annotated[Numbers, "Draw thrive lines for these centiles of change, such as 2.5."] = (
        None
    )
    interval: Annotated[
        float | None, "The years that thrive lines and forecasts span, if not the usual gap."
    ] = None
    controls: HealthyVisits = None


class Curves(Ahead, Schema, Run, kw_only=False):
    centiles: Annotated["ArrayLike | None", Form.COMMAS, "In percent, such as 5,50,95."] = None
    ages: Ages = None
    at: At = None
    _: KW_ONLY
    measures: MeasureNames = None
    output: TableOutput = None
    parameters: Annotated[Output, "A table to write of mu, sigma, nu and tau, or LMS."] = None
    rates: Annotated[Output, "A table to write of the median's change in a year."] = None
    peaks: Annotated[Output, "A table to write of the age at which the median is highest."] = None
    figure: Annotated[Output, "A chart to draw: .png or .svg, or .pdf for several."] = None
    data: Annotated[OptionalData, "People to show on the chart."] = None
    hue: Annotated[str | None, "A column of the data to colour the people by."] = None


class Info(Options):
    output: Annotated[Output, "A table to write too, with a row about each measure's fit."] = None
    methods: Annotated[bool, "Give a methods paragraph for a paper, with references."] = False


class Parameters(Options, kw_only=False):
    ages: Ages = None
    at: At = None
    _: KW_ONLY
    measures: MeasureNames = None


class Rates(Parameters):
    output: TableOutput = None


class Peaks(Options, kw_only=False):
    at: At = None
    _: KW_ONLY
    measures: MeasureNames = None
    output: TableOutput = None


class PlotBrain(Options, kw_only=False):
    values: Annotated["Mapping[str, float] | pd.Series", "A number for each region's name."]
    _: KW_ONLY
    title: Annotated[str | None, "Goes above the maps."] = None  # type: ignore[misc,assignment]
    label: Annotated[str | None, "Goes under the colour scale."] = None
    limits: Annotated[tuple[float, float] | None, "The ends of the colour scale."] = None
    cmap: Annotated[Any, "A Matplotlib colour map, or its name."] = None
    output: Annotated[Output, "A figure to write: .png, .svg or .pdf."] = None


class Adapt(Schema, Weighting, Run, kw_only=False):
    controls: Tables
    _: KW_ONLY
    output: ModelOutput = None
    where: Rows = None
    images: ImageColumn = None
    cv_scores: Annotated[
        Output, "A table (with images, a folder) for each control's scores when left out."
    ] = None
    sites: Annotated[
        Output, "A table (with images, a folder) for each site's shift, scale and misfit."
    ] = None
    maps: Annotated[Folder, "With images, a folder for each site's shift and scale."] = None
    note: OwnWords = None
    guards: Guards = True


class Followed(Scoring, kw_only=False):
    """People with repeat visits, and who shows how the healthy change."""

    data: Tables
    _: KW_ONLY
    output: TableOutput = None
    controls: HealthyVisits = None
    where: Annotated[Conditions, "COLUMN=VALUE for the controls, in their files or data."] = None
    measures: MeasureNames = None


class Change(Followed):
    interval: Annotated[float | None, "Years to the next visit, if not the controls' gap."] = None
    slopes: Annotated[Output, "A table to write too, of each person's change in a year."] = None


class Prepare(Schema, kw_only=False):
    data: Tables
    _: KW_ONLY
    guards: Guards = True


class Plot(Ahead, Schema, kw_only=False):
    measure: Annotated[str, "The one to draw."]
    data: Annotated[OptionalData, "People to show on the chart."] = None
    _: KW_ONLY
    centiles: Annotated["ArrayLike", "In percent."] = CHART_CENTILES
    at: At = None
    hue: Annotated[str | None, "A column of the data to colour the people by."] = None


class Sample(Options, kw_only=False):
    people: Annotated[int, "How many to draw."] = 1000
    _: KW_ONLY
    at: At = None
    seed: Seed = 0
    output: TableOutput = None


class Import(AgeAndSex):
    output: ModelOutput = None
    name: Annotated[str | None, "The measure's column in your data, for a single file."] = None
    fs_version: Annotated[
        str | None, "The FreeSurfer version, such as FS53, of data with no fs_version column."
    ] = None
    note: OwnWords = None


class Norms(Options):
    output: TableOutput = None


class Combine(Options):
    sex_codes: Annotated[
        SexCodes | None, Form.TEXT, "What the codes mean in models that do not say, as in 0=F,1=M."
    ] = None
    output: ModelOutput = None


class Harmonize(Healthy, Preparing, kw_only=False):
    apply: Annotated[OptionalData, "Another table to harmonise, in place of the data."] = None
    _: KW_ONLY
    output: TableOutput = None
    method: Annotated[str, "combat, or combat-gam for a smooth effect of age."] = "combat"
    by: Annotated[str | None, "A factor, such as sex, whose levels are harmonised apart."] = None
    measures: MeasureNames = None
    covariates: Annotated[Names, "Columns whose effects stay, as those of age and sex do."] = None


class Validating(Healthy, Weighting, Drawn, Run):
    output: ResumedFolder = None
    folds: Annotated[int | str, Form.TEXT, "A number, or 'site' to leave out each site."] = 5
    seed: Seed = 0


class Evaluate(Validating, ModelSpec, Scoring, kw_only=False):
    files_in_output = _files("metrics by-group calibration stability left-out")
    model: Annotated[
        ModelLike | None,
        Form.INPUT,
        "A saved model to judge, which a command may also give first. Without one, the model that "
        "the other options describe is cross-validated.",
    ] = None
    _: KW_ONLY
    show: Annotated[Names, "Measures whose diagnostics are drawn. By default, two."] = None


class Compare(Validating, Modelling, kw_only=False):
    files_in_output = _files(
        "ranking metrics by-group calibration times learning age-bins stability left-out"
    )
    methods: Annotated[
        Names,
        "Methods or recipes; appendix for Ge et al.'s eight, or dinga for Dinga's five. By default "
        "auto,appendix.",
    ] = None
    _: KW_ONLY
    covariate_sets: Annotated[
        Sequence[str | Sequence[str]] | str | None,
        Form.COMMAS,
        "Such as none,eTIV,eTIV+vendor. global is the overall measure that suits each region, and "
        "grid is Ge et al.'s sets.",
    ] = None
    site_handling: Annotated[Names, "Of usual, random, fixed, combat, combat-gam and none."] = None
    sizes: Annotated[
        "ArrayLike | None", Form.SERIES, "Sizes for learning curves: 200,500, or 200:15000:200."
    ] = None
    age_bins: Annotated[bool, "Fit each decade of age alone too."] = False
    rank_by: Annotated[str, "density-and-tails, log-density or mae."] = "density-and-tails"


class OfScores(Drawn, Run):
    output: ReportFolder = None
    group: Group = None
    labels: NamesOfGroups = None
    measures: MeasureNames = None
    where: Rows = None


class CompareGroups(OfScores, kw_only=False):
    files_in_output = _files(
        "summary shifts extremes lobes overlap people sides correlations ancova"
    )
    scores: Annotated[
        "Data", Form.INPUTS, "Tables of scores, or folders of maps; the controls' held out."
    ]
    _: KW_ONLY
    control: Annotated[object, Form.TEXT, "The controls' value in the column of groups."]
    clinical: Annotated[Names, "Columns to correlate with z."] = None
    covariates: Annotated[Names, "The ANCOVA's, beyond age and sex. By default, head size."] = None
    threshold: Cutoff = USUAL_THRESHOLD


class Predict(OfScores, kw_only=False):
    files_in_output = _files("results roc runs")
    scores: Annotated[
        "Data | Mapping[str, Data]", Form.INPUTS, "Tables of scores; the controls' held out."
    ]
    _: KW_ONLY
    control: Annotated[
        object, Form.TEXT, "The controls' group. Without it, only symptoms are predicted."
    ] = None
    symptoms: Annotated[Names, "Columns to predict, in those who are not controls."] = None
    versus: Annotated[
        "Mapping[str, Data] | None", Form.NAMED_FILES, "Another method's scores, as NAME=FILE,FILE."
    ] = None
    folds: Annotated[int, "Of the cross-validation."] = 5
    repeats: Annotated[int, "How many times that is done."] = 100
    permutations: Annotated[int, "How many times the targets are shuffled, for p-values."] = 1000
    components: Annotated[int, "How many principal components the ridge regression uses."] = 10
    seed: Seed = 0


class Report(Scoring, Drawn, Run, kw_only=False):
    model: Annotated[ModelLike, Form.INPUT, "A model, its file, or the name of ready norms."]
    data: Annotated[OptionalData, "The people. Without them, the page is of the model."] = None
    _: KW_ONLY
    output: Annotated[File, Form.OUTPUT, "An .html or .pdf file; for several people, a folder."]
    person: Annotated[
        Sequence[str] | str | None,
        Form.REPEATED,
        "An ID, or * for everyone. A lone person needs none.",
    ] = None
    controls: Annotated[
        OptionalData, "Healthy people's held-out scores, to rank the overall centile among."
    ] = None
    group: Group = None
    labels: NamesOfGroups = None
    measures: MeasureNames = None
    threshold: Cutoff = USUAL_THRESHOLD


class Simulating(Run):
    title = "The simulated study"
    model: Annotated[ModelLike | None, Form.INPUT, "A fitted model to take as the truth."] = None
    measure: Annotated[str | None, "Which of its measures."] = None
    at: At = None
    design: Annotated[
        "str | Data | ArrayLike",
        Form.NAME_OR_FILE,
        "Ages: biobank, uniform, ends, or a table of your own.",
    ] = "biobank"
    age_range: Annotated[AgeRange, "The ages recruited, such as 45,80."] = None
    seed: Seed = 0


class Simulate(Drawn, Simulating, kw_only=False):
    files_in_output = _files("overall by-age")
    truths: Annotated[
        Any,
        Form.COMMAS,
        "linear and nonlinear (the default), skewed, heavy-tailed or growth. In Python, also "
        "models, or functions of age that give a SciPy distribution or a (mean, SD) pair.",
    ] = None
    sizes: Annotated[Numbers, "Numbers of people. By default 100,500,2000."] = None
    methods: Annotated[
        Any,
        Form.COMMAS,
        "As for fit. In Python, also functions (ages, values, wanted ages, centiles) that give "
        "ages by centiles.",
    ] = None
    _: KW_ONLY
    output: ResumedFolder = None
    paper: Annotated[bool, "Take the sizes and methods of Bozek et al. as the defaults."] = False
    centiles: Annotated["ArrayLike", Form.COMMAS, "In percent. By default 1,5,10."] = (1, 5, 10)
    repetitions: Annotated[int | None, "Samples of each size. By default 200."] = None
    redraw: Annotated[bool, "Draw new ages for each repetition."] = False
    samples: Annotated[Output, "A table to write of the people, for another program to fit."] = None
    curves: Annotated[
        "Data | None", Form.INPUT, "Its curves: truth, n, repetition, centile, age and value."
    ] = None


class Power(Simulating, kw_only=False):
    truth: Annotated[Any, Form.TEXT, "As for simulate, unless there is a model."] = "nonlinear"
    _: KW_ONLY
    error: Annotated[float | None, "Find the size that is off by this many points."] = None
    people: Annotated[
        int | None, "Judge the cut-off at this size. With neither, a model is judged as it stands."
    ] = None
    centile: Annotated[float, "The cut-off, in percent."] = 1
    ages: Annotated[AgeRange, "The ages that matter, such as 60,75."] = None
    atrophy: Annotated[float, "The loss to detect, in percent of a person's value."] = 10
    method: Annotated[str | Callable[..., Any], Form.TEXT, "As for simulate."] = "auto"
    output: Annotated[Output, "A figure to write: .png, .svg or .pdf."] = None


class App(Options):
    port: Annotated[int, "The port to listen on. With 0, any free one is taken."] = 0
    browser: Annotated[bool, "Open the app in a browser."] = True


class Demo(Options, kw_only=False):
    output: Annotated[PathLike, Form.OUTPUT, "The folder to write to."] = "centile-demo"
    seed: Seed = 0


def as_list(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))
