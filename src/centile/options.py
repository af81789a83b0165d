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

TABLES_HELP = (
    "Give one or more tables, segmentation files or folders of them. They are put together into "
    "one table."
)
Tables = Annotated["Data", Form.INPUTS, TABLES_HELP]
MeasureNames = Annotated[
    Names,
    "Use only these measures. Give their names, or patterns such as '*_thickness', where * stands "
    "for any text. By default, all are used.",
]
Rows = Annotated[
    Conditions,
    "Use only the rows that meet a condition, such as diagnosis=control or 'age<70'. A condition "
    "may use =, !=, <, <=, > or >=. After =, put commas between several values, nothing for a "
    "blank cell, or * for any value.",
]
At = Annotated[
    Conditions,
    "Hold a covariate at one value, as in sex=F. A covariate is a column that the model allows "
    "for, such as sex, site or head size.",
]
Ages = Annotated[
    Numbers,
    "Use these ages, in years, such as 60,70,80. By default, they are spread across the ages that "
    "the model covers.",
]
Adjustments = Annotated[
    Names,
    "Allow for these columns, such as head size, as well as for age, sex and site. Write "
    "linear(x) or curved(x) to set the shape of the effect of column x.",
]
ImageColumn = Annotated[
    str | None,
    "Name the column that holds the path of each person's image. The images may be NIfTI, MGH, "
    "GIFTI or CIFTI files.",
]
Guards = Annotated[
    bool, "Stop if the values seem to be in other units, or if the sex codes seem to be swapped."
]
Cutoff = Annotated[
    Threshold,
    Form.NUMBER,
    "Count a value as low if it is under this centile, and as high if it is over 100 minus this "
    "centile.",
]
Group = Annotated[
    str | None, "Name the column that holds each person's group. By default, the diagnosis is used."
]
NamesOfGroups = Annotated[
    GroupLabels | None,
    Form.TEXT,
    "Show these names in place of the groups' codes, as in 1=Control,2=Autism.",
]
Hue = Annotated[str | None, "Colour the people by their group in this column, such as diagnosis."]
Shown = Annotated[OptionalData, "Show the people of this table on the chart."]
OwnWords = Annotated[str | None, "Keep a note of your own in the model, for info to show."]
HealthyVisits = Annotated[
    OptionalData,
    "Learn how healthy people change from the repeat scans in this table. By default, what the "
    "model learnt is used.",
]
Seed = Annotated[
    int, "Start the random numbers from this seed. The same seed gives the same result."
]
TableOutput = Annotated[Output, "Write the table to this file."]
ModelOutput = Annotated[Output, "Write the model to this file."]
ReportFolder = Annotated[Folder, "Write the tables and the report to this folder."]
ResumedFolder = Annotated[
    Folder,
    "Write the tables and the report to this folder. If the run is interrupted, the same call "
    "carries on from where it stopped.",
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
        Progress,
        "Give True to show a progress bar, or a function to call with (label, done, total).",
    ] = False


class Run(Watched):
    workers: Annotated[
        "WorkersLike",
        Form.TEXT,
        "Use this many processor cores. By default, all are used. For a cluster, give dask:N or "
        "slurm:N for N workers, or the address of a Dask scheduler.",
    ] = None


class Drawn(Options):
    figures: Annotated[
        str | None, "Also write each figure as a file of its own, in this format: svg, pdf or png."
    ] = None

    def _check(self) -> None:
        if self.figures is not None:
            one_of("format of figures", self.figures, FIGURE_FORMATS)
            if not isinstance(vars(self)["output"], str | os.PathLike):
                raise InputError("--figures needs a path as the output, to write them beside.")


class Files(Watched):
    title = "Reading the data"
    id: Annotated[
        str | None,
        "Name the column of IDs, if its header is unusual. Give 'none' if there is no such column.",
    ] = None
    visit: Annotated[
        str | None, "Name the column that tells a person's visits apart, if its header is unusual."
    ] = None
    decimal: Annotated[
        str | None,
        "Say whether the decimal mark is '.' or ',', if a number such as 1,234 could be read in "
        "two ways.",
    ] = None
    sheet: Annotated[str | None, "Name the sheet to read, if a workbook has several."] = None
    set: Annotated[Conditions, "Give every row the same value in a column, as in site=Oslo."] = None


class AgeAndSex(Options):
    title = Files.title
    age: Annotated[str | None, "Name the column of ages, if its header is unusual."] = None
    age_unit: Annotated[
        str | None, "Say whether the ages are in months, weeks or days, if they are not in years."
    ] = None
    sex: Annotated[
        str | None,
        "Name the column of sexes, if its header is unusual. Give 'none' to leave sex out.",
    ] = None
    sex_codes: Annotated[
        SexCodes | None, Form.TEXT, "Say what the codes for sex mean, as in 1=M,2=F."
    ] = None


class Schema(AgeAndSex, Files):
    """What the user declares about a table."""

    title = Files.title
    site: Annotated[
        str | None,
        "Name the column of sites or scanners, if its header is unusual. Give 'none' to leave "
        "site out.",
    ] = None
    ignore: Annotated[
        Names,
        "Pass over these columns. They are not taken as measures, nor as age, sex or site, and "
        "they cannot stop the run.",
    ] = None
    elapsed: Annotated[
        str | None,
        "Name a column of dates, or of the time since the age was recorded, from which to work "
        "out the age at each visit. Give 'none' to take the ages as they are.",
    ] = None
    elapsed_unit: Annotated[
        str | None, "Say whether the elapsed time is in years, months, weeks or days."
    ] = None


class Scoring(Schema):
    """How a table is matched to a model."""

    guards: Guards = True
    new_sites: Annotated[
        str | None,
        "Choose how to score people from a site that the model has not seen. With 'population', "
        "the normal range is widened to allow for an unknown scanner. With 'average', the site is "
        "taken to be an average one.",
    ] = None


class Preparing(Options):
    title = "Preparing the values"
    outliers: Annotated[
        float | None,
        "Leave out values that lie more than this many interquartile ranges beyond the quartiles, "
        "such as 1.5.",
    ] = None
    outliers_by: Annotated[
        str | None, "Look for outliers separately in each group of this column, such as site."
    ] = None
    head_size: Annotated[
        str | None,
        "Correct the values for head size before the fit. Choose residual, residual-within-site "
        "or proportion.",
    ] = None
    icv: Annotated[
        str | None,
        "Name the column of head sizes (intracranial volumes), if its header is unusual.",
    ] = None
    smooth: Annotated[
        Names,
        "Let these columns have curved effects when combat-gam takes out the differences between "
        "sites. By default, only age has one.",
    ] = None
    penalty: Annotated[
        Mapping[str, float] | float | None,
        Form.NUMBER,
        "Set how smooth the curves of combat-gam are (its alpha). By default, generalised "
        "cross-validation chooses.",
    ] = None


class Modelling(Preparing):
    """What all the models of a comparison share."""

    title = "The model"
    measures: MeasureNames = None
    covariates: Adjustments = None
    bounds: Annotated[
        Ranges | None,
        Form.REPEATED,
        "Give the lowest and highest values that a measure can take, as in MMSE=0:30. Either end "
        "may be left out.",
    ] = None
    family: Annotated[
        str | None,
        "Choose the kind of distribution that the values follow: normal, shash, shasho, shasho2, "
        "bccg, bct, bcpe, gg or beta. The method is then gamlss, unless you name another.",
    ] = None
    mu: Annotated[
        str | None,
        "Give a formula for the centre of the distribution, as in 'sex + s(age) + random(site)'. "
        "The method is then gamlss, unless you name another.",
    ] = None
    sigma: Annotated[
        str | None, "Give a formula for the spread of the distribution, as in 's(age)'."
    ] = None
    nu: Annotated[
        str | None,
        "Give a formula for the first shape parameter, which in most families sets the skew.",
    ] = None
    tau: Annotated[
        str | None,
        "Give a formula for the second shape parameter, which in most families sets how heavy the "
        "tails are.",
    ] = None
    basis: Annotated[
        str | None,
        "Choose whether the methods blr and wblr fit age with a curve ('spline', the default) or "
        "a straight line ('linear').",
    ] = None
    site_effect: Annotated[
        str | None,
        "Choose 'fixed' to estimate each site on its own, or 'random' to pull small sites towards "
        "the average.",
    ] = None
    window: Annotated[
        float | None,
        "Set the width of the window of ages in a sliding-window method. It is in years, or in "
        "percent of the people for window-share.",
    ] = None
    by: Annotated[str | None, "Fit a separate model to each group of this column, such as sex."] = (
        None
    )
    harmonize: Annotated[
        str | None,
        "Take out the differences between sites before the fit. Choose combat, or combat-gam to "
        "allow for a curved effect of age.",
    ] = None
    harmonize_by: Annotated[
        str | None,
        "Take out the differences between sites separately in each group of this column, such as "
        "sex.",
    ] = None
    laterality: Annotated[
        bool,
        "Also model the asymmetry of each pair of left and right regions. It is (L - R) / (L + "
        "R), and is called LI(name).",
    ] = False
    bilateral: Annotated[
        bool, "Also model the total of each pair of left and right regions. It is called Sum(name)."
    ] = False


class ModelSpec(Modelling):
    """What is to be fitted."""

    title = Modelling.title
    method: Annotated[
        str | None,
        "Choose how the curves are fitted. The default, auto, suits most data. The others are "
        "ols, mfp, lms, gamlss, blr, wblr, gpr, hbr, window-fixed, window-share, window-gaussian, "
        "and presets such as shash-mu-sigma or dinga-4.",
    ] = None
    recipe: Annotated[
        str | None,
        "Follow all the steps of a published study. Choose centilebrain, thalamic-univariate or "
        "thalamic-multivariate.",
    ] = None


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
    output: Annotated[Folder, "Write the figures and the full tables to this folder."] = None


class Healthy(Subset):
    guards: Guards = True


class Weighting(Options):
    title = Files.title
    weights: Annotated[
        str | None,
        "Name a column of sampling weights, which say how many people each row stands for.",
    ] = None
    related: Annotated[
        str | None, "Name a column in which relatives share a label, such as a family's ID."
    ] = None


class CvScores(Healthy, Weighting, ModelSpec, Run):
    note: OwnWords = None


class Fit(CvScores):
    output: ModelOutput = None
    images: ImageColumn = None
    mask: Annotated[
        PathLike | None,
        Form.INPUT,
        "With images, fit only the voxels where this image is not zero.",
    ] = None
    maps: Annotated[
        Folder, "With images, write maps of each voxel's status, centre and spread to this folder."
    ] = None
    cv_scores: Annotated[
        Output,
        "Also write the healthy people's own scores to this file (with images, a folder). Each "
        "person is scored by a fit that left them out, so they can fairly be compared with "
        "patients.",
    ] = None
    left_out: Annotated[
        Output, "Also write a table of every value that the fit left out, and why, to this file."
    ] = None


class Score(Scoring, Run, kw_only=False):
    files_in_output = _files("scores", page=False)
    data: Tables
    _: KW_ONLY
    output: Annotated[
        Output, "Write the table of scores to this file. With images, name a folder for the maps."
    ] = None
    measures: MeasureNames = None
    images: ImageColumn = None
    threshold: Cutoff = USUAL_THRESHOLD
    wide: Annotated[
        bool, "Give one row for each scan, with a column of z-scores for each measure."
    ] = False
    focal: Annotated[
        bool,
        "Add the column z_focal, which says how unusual a value is given the person's other "
        "measures.",
    ] = False
    findings: Annotated[
        Output,
        "Also write a table of findings to this file. It says whether each scan has anything that "
        "is rare in healthy people.",
    ] = None


class Findings(Scoring, Run, kw_only=False):
    data: Tables
    _: KW_ONLY
    output: TableOutput = None
    measures: MeasureNames = None


class Ahead(Options):
    title = "Repeat visits on the chart"
    thrive: Annotated[
        Numbers,
        "Draw thrive lines for these centiles of change. With 2.5, a line shows a fall that only "
        "2.5% of healthy people exceed by their next visit.",
    ] = None
    interval: Annotated[
        float | None,
        "Draw thrive lines and forecasts this many years ahead. By default, the usual gap between "
        "healthy people's visits is used.",
    ] = None
    controls: HealthyVisits = None


class Curves(Ahead, Schema, Run, kw_only=False):
    centiles: Annotated[
        "ArrayLike | None",
        Form.COMMAS,
        "Give curves for these centiles, in percent, such as 5,50,95.",
    ] = None
    ages: Ages = None
    at: At = None
    _: KW_ONLY
    measures: MeasureNames = None
    output: TableOutput = None
    parameters: Annotated[
        Output,
        "Also write the distribution's parameters at each age to this file. They are mu, sigma, "
        "nu and tau, or L, M and S.",
    ] = None
    rates: Annotated[
        Output, "Also write the median's change in a year, at each age, to this file."
    ] = None
    peaks: Annotated[Output, "Also write the age at which each median is highest to this file."] = (
        None
    )
    figure: Annotated[
        Output, "Draw a chart in this .png, .svg or .pdf file. Several measures need a .pdf."
    ] = None
    data: Shown = None
    hue: Hue = None
    labels: NamesOfGroups = None


class Info(Options):
    output: Annotated[
        Output, "Also write a table to this file, with a row about each measure's fit."
    ] = None
    methods: Annotated[
        bool, "Give a paragraph for the methods section of a paper, with its references."
    ] = False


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
    values: Annotated[
        "Mapping[str, float] | pd.Series",
        "Give a number for each region, as a dict or a Series with the regions' names as its keys.",
    ]
    _: KW_ONLY
    title: Annotated[str | None, "Put this title above the maps."] = None  # type: ignore[misc,assignment]
    label: Annotated[str | None, "Put this label under the colour scale."] = None
    limits: Annotated[
        tuple[float, float] | None, "Set the two ends of the colour scale, as in (-3, 3)."
    ] = None
    cmap: Annotated[Any, "Use this Matplotlib colour map, or the one with this name."] = None
    output: Annotated[Output, "Write the figure to this .png, .svg or .pdf file."] = None


class Adapt(Schema, Weighting, Run, kw_only=False):
    controls: Tables
    _: KW_ONLY
    output: ModelOutput = None
    where: Rows = None
    images: ImageColumn = None
    cv_scores: Annotated[
        Output,
        "Also write the controls' own scores to this file (with images, a folder). Each is scored "
        "by a model that was adapted without them.",
    ] = None
    sites: Annotated[
        Output,
        "Also write how each site differs from the model to this file (with images, a folder). It "
        "has the site's shift, its scale, and any misfit that remains.",
    ] = None
    maps: Annotated[
        Folder, "With images, write maps of each site's shift and scale to this folder."
    ] = None
    note: OwnWords = None
    guards: Guards = True


class Followed(Scoring, kw_only=False):
    """People with repeat visits, and who shows how the healthy change."""

    data: Tables
    _: KW_ONLY
    output: TableOutput = None
    controls: HealthyVisits = None
    where: Annotated[
        Conditions,
        "Pick the healthy controls by a condition, such as diagnosis=control. It applies to the "
        "controls' own table if you give one, and otherwise to the data.",
    ] = None
    measures: MeasureNames = None


class Change(Followed):
    interval: Annotated[
        float | None,
        "Forecast each person's next value this many years ahead. By default, the usual gap "
        "between healthy people's visits is used.",
    ] = None
    slopes: Annotated[Output, "Also write each person's change in a year to this file."] = None


class Prepare(Schema, kw_only=False):
    data: Tables
    _: KW_ONLY
    guards: Guards = True


class Plot(Ahead, Schema, kw_only=False):
    measure: Annotated[str, "Name the measure to draw."]
    data: Shown = None
    _: KW_ONLY
    centiles: Annotated["ArrayLike", "Draw curves for these centiles, in percent."] = CHART_CENTILES
    at: At = None
    hue: Hue = None
    labels: NamesOfGroups = None


class Sample(Options, kw_only=False):
    people: Annotated[int, "Draw this many synthetic people."] = 1000
    _: KW_ONLY
    at: At = None
    seed: Seed = 0
    output: TableOutput = None


class Import(AgeAndSex):
    output: ModelOutput = None
    name: Annotated[
        str | None,
        "Give the measure this name, which should be its column's name in your data. This is for "
        "importing a single file.",
    ] = None
    fs_version: Annotated[
        str | None,
        "Say which version of FreeSurfer made your data, such as FS53, if they have no fs_version "
        "column.",
    ] = None
    note: OwnWords = None


class Norms(Options):
    output: TableOutput = None


class Combine(Options):
    sex_codes: Annotated[
        SexCodes | None,
        Form.TEXT,
        "Say what the codes for sex mean in any model that does not record it, as in 0=F,1=M.",
    ] = None
    output: ModelOutput = None


class Harmonize(Healthy, Preparing, kw_only=False):
    apply: Annotated[
        OptionalData,
        "Learn the sites' differences from the data, but take them out of this other table.",
    ] = None
    _: KW_ONLY
    output: TableOutput = None
    method: Annotated[str, "Choose combat, or combat-gam to allow for a curved effect of age."] = (
        "combat"
    )
    by: Annotated[
        str | None, "Harmonise each group of this column separately, such as each sex."
    ] = None
    measures: MeasureNames = None
    covariates: Annotated[
        Names, "Keep the effects of these columns in the values, as those of age and sex are kept."
    ] = None


class Validating(Healthy, Weighting, Drawn, Run):
    output: ResumedFolder = None
    folds: Annotated[
        int | str,
        Form.TEXT,
        "Split the people into this many parts, called folds. Each is scored by a fit to the "
        "others. Give 'site' to leave out one site at a time.",
    ] = 5
    seed: Seed = 0


class Evaluate(Validating, ModelSpec, Scoring, kw_only=False):
    files_in_output = _files("metrics by-group calibration stability left-out")
    model: Annotated[
        ModelLike | None,
        Form.INPUT,
        "Judge this saved model on the data. A command may also name it before the data. Without "
        "one, the model that the other options describe is cross-validated.",
    ] = None
    _: KW_ONLY
    show: Annotated[
        Names, "Draw detailed figures for these measures. By default, two are chosen."
    ] = None


class Compare(Validating, Modelling, kw_only=False):
    files_in_output = _files(
        "ranking metrics by-group calibration times learning age-bins stability left-out"
    )
    methods: Annotated[
        Names,
        "Compare these methods or recipes. 'appendix' stands for the eight methods of Ge et al., "
        "and 'dinga' for the five of Dinga et al. The default is auto,appendix.",
    ] = None
    _: KW_ONLY
    covariate_sets: Annotated[
        Sequence[str | Sequence[str]] | str | None,
        Form.COMMAS,
        "Try each of these sets of covariates, such as none,eTIV,eTIV+vendor. 'global' stands for "
        "the whole-brain measure that suits each region, and 'grid' for the sets of Ge et al.",
    ] = None
    site_handling: Annotated[
        Names,
        "Try each of these ways to allow for sites. Choose from usual, random, fixed, combat, "
        "combat-gam and none.",
    ] = None
    sizes: Annotated[
        "ArrayLike | None",
        Form.SERIES,
        "Also fit samples of these sizes, to show how much more people help. Give a list such as "
        "200,500, or FIRST:LAST:STEP, such as 200:15000:200.",
    ] = None
    age_bins: Annotated[bool, "Also fit each decade of age on its own."] = False
    rank_by: Annotated[
        str, "Rank the models by density-and-tails, log-density or mae (the mean absolute error)."
    ] = "density-and-tails"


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
        "Data",
        Form.INPUTS,
        "Give the tables of scores, or folders of maps. The controls' scores should come from "
        "fits that left them out.",
    ]
    _: KW_ONLY
    control: Annotated[
        object,
        Form.TEXT,
        "Name the group that holds the controls, as it is written in the column of groups.",
    ]
    clinical: Annotated[
        Names, "Correlate the z-scores with these columns, such as a symptom score."
    ] = None
    covariates: Annotated[
        Names,
        "Allow for these columns, as well as age and sex, when the raw values are compared by "
        "ANCOVA. By default, head size is used.",
    ] = None
    threshold: Cutoff = USUAL_THRESHOLD


class Predict(OfScores, kw_only=False):
    files_in_output = _files("results roc runs")
    scores: Annotated[
        "Data | Mapping[str, Data]",
        Form.INPUTS,
        "Give the tables of scores. The controls' scores should come from fits that left them out.",
    ]
    _: KW_ONLY
    control: Annotated[
        object,
        Form.TEXT,
        "Name the group that holds the controls. Without it, only symptoms are predicted.",
    ] = None
    symptoms: Annotated[Names, "Predict these columns, in the people who are not controls."] = None
    versus: Annotated[
        "Mapping[str, Data] | None",
        Form.NAMED_FILES,
        "Also try the scores of another method, given as NAME=FILE,FILE, or in Python as a dict.",
    ] = None
    folds: Annotated[
        int,
        "Split the people into this many parts, called folds. Each is predicted from the others.",
    ] = 5
    repeats: Annotated[
        int, "Repeat the cross-validation this many times, each with a new split."
    ] = 100
    permutations: Annotated[
        int,
        "Shuffle what is predicted this many times, to learn what chance gives. The p-values come "
        "from this.",
    ] = 1000
    components: Annotated[
        int, "Reduce the measures to this many principal components before predicting symptoms."
    ] = 10
    seed: Seed = 0


class Report(Scoring, Drawn, Run, kw_only=False):
    model: Annotated[ModelLike, Form.INPUT, "Give a model, its file, or the name of ready norms."]
    data: Annotated[
        OptionalData,
        "Give the table of the people to report on. Without it, the report is about the model.",
    ] = None
    _: KW_ONLY
    output: Annotated[
        File,
        Form.OUTPUT,
        "Write the report to this .html or .pdf file. For several people, name a folder.",
    ]
    person: Annotated[
        Sequence[str] | str | None,
        Form.REPEATED,
        "Report on the person with this ID, or give '*' for a report on each person. A table of "
        "one person needs no ID.",
    ] = None
    controls: Annotated[
        OptionalData,
        "Rank each person's overall centile among these healthy people. Give their scores from "
        "fits that left them out.",
    ] = None
    group: Group = None
    labels: NamesOfGroups = None
    measures: MeasureNames = None
    threshold: Cutoff = USUAL_THRESHOLD


class Simulating(Run):
    title = "The simulated study"
    model: Annotated[
        ModelLike | None,
        Form.INPUT,
        "Take this fitted model as the truth from which people are drawn.",
    ] = None
    measure: Annotated[str | None, "Name the measure of that model to use."] = None
    at: At = None
    design: Annotated[
        "str | Data | ArrayLike",
        Form.NAME_OR_FILE,
        "Choose how the people's ages are spread: like UK Biobank's (biobank), evenly (uniform), "
        "mostly at the two ends (ends), or as in a table of your own.",
    ] = "biobank"
    age_range: Annotated[AgeRange, "Recruit people between these two ages, such as 45,80."] = None
    seed: Seed = 0


class Simulate(Drawn, Simulating, kw_only=False):
    files_in_output = _files("overall by-age")
    truths: Annotated[
        Any,
        Form.COMMAS,
        "Draw the samples from these known distributions. Choose from linear, nonlinear, skewed, "
        "heavy-tailed and growth. The first two are the default. In Python, a truth may also be a "
        "model, or a function of age that gives a SciPy distribution or a (mean, SD) pair.",
    ] = None
    sizes: Annotated[
        Numbers, "Draw samples with these numbers of people. The default is 100,500,2000."
    ] = None
    methods: Annotated[
        Any,
        Form.COMMAS,
        "Fit each sample by these methods, which are named as for fit. In Python, a method may "
        "also be a function of (ages, values, wanted ages, centiles) that gives a row for each "
        "wanted age and a column for each centile.",
    ] = None
    _: KW_ONLY
    output: ResumedFolder = None
    paper: Annotated[bool, "Use the sizes and methods of Bozek et al. as the defaults."] = False
    centiles: Annotated[
        "ArrayLike",
        Form.COMMAS,
        "Judge the curves of these centiles, in percent. The default is 1,5,10.",
    ] = (1, 5, 10)
    repetitions: Annotated[
        int | None, "Draw this many samples of each size. The default is 200."
    ] = None
    redraw: Annotated[bool, "Draw new ages for each sample, as well as new values."] = False
    samples: Annotated[
        Output,
        "Also write the simulated people to this file, so that another program can fit them.",
    ] = None
    curves: Annotated[
        "Data | None",
        Form.INPUT,
        "Also judge the curves that another program fitted. This table needs the columns truth, "
        "n, repetition, centile, age and value.",
    ] = None


class Power(Simulating, kw_only=False):
    truth: Annotated[
        Any,
        Form.TEXT,
        "Draw people from this known distribution, unless a model is given. Choose linear, "
        "nonlinear, skewed, heavy-tailed or growth.",
    ] = "nonlinear"
    _: KW_ONLY
    error: Annotated[
        float | None,
        "Find how many people it takes for the fitted centile to be off by only this many "
        "percentage points, on average.",
    ] = None
    people: Annotated[
        int | None,
        "Judge the cut-off in a study of this many people. With neither this nor an error, a "
        "model is judged as it stands.",
    ] = None
    centile: Annotated[
        float, "Use this centile, in percent, as the cut-off for calling a value abnormal."
    ] = 1
    ages: Annotated[AgeRange, "Judge the cut-off only between these two ages, such as 60,75."] = (
        None
    )
    atrophy: Annotated[
        float,
        "Ask how often a loss of this size is detected. It is in percent of a person's value.",
    ] = 10
    method: Annotated[
        str | Callable[..., Any],
        Form.TEXT,
        "Fit the samples by this method, which is named as for fit.",
    ] = "auto"
    output: Annotated[Output, "Write a figure to this .png, .svg or .pdf file."] = None


class App(Options):
    port: Annotated[int, "Listen on this port of your own machine. With 0, take any free one."] = 0
    browser: Annotated[bool, "Open the app in a web browser."] = True


class Demo(Drawn, kw_only=False):
    output: Annotated[PathLike, Form.OUTPUT, "Write the demo's files to this folder."] = (
        "centile-demo"
    )
    seed: Seed = 0


def as_list(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))
