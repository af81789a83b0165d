"""How files are read, and which columns and rows are taken."""

from dataclasses import KW_ONLY
from typing import Annotated

from centile.options.base import Form, Options, result_files
from centile.options.kinds import (
    Conditions,
    Folder,
    Guards,
    MeasureNames,
    Names,
    Rows,
    SexCodes,
    TableOutput,
    Tables,
)
from centile.options.running import Drawn, Watched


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


class Subset(Schema, kw_only=False):
    data: Tables
    _: KW_ONLY
    where: Rows = None


class Collect(Schema):
    where: Rows = None
    output: TableOutput = None


class CheckTable(Subset, Drawn):
    files_in_output = result_files("sites missing suspects duplicates thin-ages", page=False)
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
