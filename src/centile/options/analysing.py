"""Evaluations, comparisons of groups, and simulations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

from centile.options.base import Form, result_files
from centile.options.fitting import Modelling, ModelSpec
from centile.options.kinds import (
    USUAL_THRESHOLD,
    AgeRange,
    ArrayLike,
    At,
    Cutoff,
    Data,
    Group,
    MeasureNames,
    ModelLike,
    Names,
    NamesOfGroups,
    Numbers,
    Output,
    ReportFolder,
    ResumedFolder,
    Rows,
    Seed,
)
from centile.options.reading import Healthy, Scoring, Weighting
from centile.options.running import Drawn, Run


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
    files_in_output = result_files("metrics by-group calibration stability left-out")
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
    files_in_output = result_files(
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
        ArrayLike | None,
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
    files_in_output = result_files(
        "summary shifts extremes lobes overlap people sides correlations ancova"
    )
    scores: Annotated[
        Data,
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
    files_in_output = result_files("results roc runs")
    scores: Annotated[
        Data | Mapping[str, Data],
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
        Mapping[str, Data] | None,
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
        str | Data | ArrayLike,
        Form.NAME_OR_FILE,
        "Choose how the people's ages are spread: like UK Biobank's (biobank), evenly (uniform), "
        "mostly at the two ends (ends), or as in a table of your own.",
    ] = "biobank"
    age_range: Annotated[AgeRange, "Recruit people between these two ages, such as 45,80."] = None
    seed: Seed = 0


class Simulate(Drawn, Simulating, kw_only=False):
    files_in_output = result_files("overall by-age")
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
        ArrayLike,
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
        Data | None,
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
