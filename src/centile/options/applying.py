"""What is done with a model: scores, curves, new sites, change and reports."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

from centile.options.base import Form, Options, result_files
from centile.options.kinds import (
    CHART_CENTILES,
    USUAL_THRESHOLD,
    Ages,
    ArrayLike,
    At,
    Conditions,
    Cutoff,
    File,
    Folder,
    Group,
    Guards,
    HealthyVisits,
    Hue,
    ImageColumn,
    MeasureNames,
    ModelLike,
    ModelOutput,
    NamesOfGroups,
    Numbers,
    OptionalData,
    Output,
    OwnWords,
    RegionValues,
    Rows,
    Seed,
    Shown,
    TableOutput,
    Tables,
)
from centile.options.reading import Schema, Scoring, Weighting
from centile.options.running import Drawn, Run


class Score(Scoring, Run, kw_only=False):
    files_in_output = result_files("scores", page=False)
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
        ArrayLike | None,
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
        RegionValues,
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
    centiles: Annotated[ArrayLike, "Draw curves for these centiles, in percent."] = CHART_CENTILES
    at: At = None
    hue: Hue = None
    labels: NamesOfGroups = None


class Sample(Options, kw_only=False):
    people: Annotated[int, "Draw this many synthetic people."] = 1000
    _: KW_ONLY
    at: At = None
    seed: Seed = 0
    output: TableOutput = None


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
