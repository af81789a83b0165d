"""The types of options, with the help of those that several commands share."""

import os
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Annotated, Any, Protocol

from centile.options.base import Form

if TYPE_CHECKING:  # The package's `import *` would load a lazy import.
    import numpy.typing as npt
    import pandas as pd
    from distributed import Client


class HasSubmodels(Protocol):
    """A `centile.Model`, as the layers under it know it."""

    submodels: Sequence[Any]


PathLike = str | os.PathLike[str]
File = PathLike | IO[Any]
# A `type` is not evaluated until it is asked for, so `centile --help` loads none of these packages.
type Source = pd.DataFrame | File
type Data = Source | Sequence[Source]
type RegionValues = Mapping[str, float] | pd.Series
type ArrayLike = npt.ArrayLike
ModelLike = HasSubmodels | File
Where = Mapping[str, object] | Sequence[str] | str
SexCodes = Mapping[str, str] | Mapping[int, str] | Mapping[int, int] | Mapping[str, int] | str
Ranges = Mapping[str, tuple[float | None, float | None] | str] | Sequence[str] | str
GroupLabels = Mapping[Any, str] | Sequence[str] | str
Threshold = float | tuple[float, float]
type WorkersLike = int | str | Client | None

Names = Annotated[Sequence[str] | str | None, Form.COMMAS]
Numbers = Annotated[ArrayLike | None, Form.COMMAS]
Conditions = Annotated[Where | None, Form.REPEATED]
OptionalData = Annotated[Data | None, Form.INPUTS]
Output = Annotated[File | None, Form.OUTPUT]
Folder = Annotated[PathLike | None, Form.OUTPUT]
AgeRange = Annotated[tuple[float, float] | None, Form.RANGE]

TABLES_HELP = (
    "Give one or more tables, segmentation files or folders of them. They are put together into "
    "one table."
)
Tables = Annotated[Data, Form.INPUTS, TABLES_HELP]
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
