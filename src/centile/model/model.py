"""The fitted model, as users see it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from centile.data.output import PathLike
from centile.data.reading import Data
from centile.data.roles import ID
from centile.data.selection import Where
from centile.data.sex import SexCodes
from centile.errors import InputError, counted, listing
from centile.figures.chart import CHART_CENTILES, draw_chart
from centile.model import words
from centile.model.chart import chart
from centile.model.contents import Contents
from centile.model.curves import USUAL_CENTILES, curves, settings
from centile.model.file import read_model, write_model
from centile.model.people import match_people
from centile.model.scoring import Threshold, score, wide_scores
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEFT_OUT_COLUMNS = ("row", "id", "column", "value", "reason")


class Model:
    """Centile curves for a set of measures. Get one from `centile.fit` or `centile.load`."""

    def __init__(self, contents: Contents, left_out: pd.DataFrame | None = None) -> None:
        self.contents = contents
        self._left_out = left_out

    def __repr__(self) -> str:
        contents = self.contents
        return (
            f"<centile.Model: {contents.method}, {counted(len(contents.measures), 'measure')}, "
            f"{counted(contents.people, 'person', 'people')}>"
        )

    @property
    def measures(self) -> list[str]:
        return list(self.contents.measures)

    @property
    def left_out(self) -> pd.DataFrame:
        """The cells that the fit left out. They are never saved, so a loaded model has none."""
        listed = self._left_out
        return pd.DataFrame(columns=LEFT_OUT_COLUMNS) if listed is None else listed.copy()

    def summary(self) -> pd.DataFrame:
        """One row for each measure, with its status and a description of its fit."""
        return words.summary(self.contents)

    def info(self) -> str:
        """What was fitted, in plain words."""
        return words.describe(self.contents)

    def score(
        self,
        data: Data,
        *,
        measures: Sequence[str] | str | None = None,
        threshold: Threshold = 2.5,
        wide: bool = False,
        guards: bool = True,
        id: str | None = None,
        age: str | None = None,
        sex: str | None = None,
        site: str | None = None,
        sex_codes: SexCodes | None = None,
        age_unit: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> pd.DataFrame:
        """One row for each input row and measure: z, centile, interval and status.

        Args:
            data: A DataFrame, or paths as for `centile.read`.
            measures: Names or glob patterns. By default, all that the model and table share.
            threshold: The centile for `p_below`, mirrored for `p_above`; or the two as a pair.
            wide: Return one row for each person instead, with a column of z for each measure.
            guards: Whether to stop at values that look like other units or swapped sex codes.
            id, age, sex, site: Columns whose headers are neither the model's nor the usual ones.
            sex_codes: The model's sex for each of the table's codes, such as `{1: "M", 2: "F"}`.
            age_unit: months, weeks or days, if the table's ages are not in years.
            workers: The number of cores to use. By default, all.
            progress: Whether to show a progress bar.
        """
        pool, roles = Workers(workers, progress), {ID: id, AGE: age, SEX: sex, SITE: site}
        people = match_people(self.contents, data, measures, roles, sex_codes, age_unit, guards)
        if wide:
            return wide_scores(self.contents, people, pool)
        return score(self.contents, people, threshold, pool)

    def curves(
        self,
        centiles: ArrayLike = USUAL_CENTILES,
        ages: ArrayLike | None = None,
        at: Where | None = None,
        *,
        measures: Sequence[str] | str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> pd.DataFrame:
        """One row for each fitted measure, sex, age and centile: the value and its 95% band.

        Curves are for an average site, with other covariates at their typical values, unless `at`
        fixes them, as in `{"sex": "F", "eTIV": 1.4e6}`.
        """
        held, pool = settings(self.contents, at), Workers(workers, progress)
        return curves(self.contents, centiles, ages, held, measures, pool)

    def plot(
        self,
        measure: str,
        data: Data | None = None,
        *,
        centiles: ArrayLike = CHART_CENTILES,
        at: Where | None = None,
        hue: str | None = None,
        id: str | None = None,
        age: str | None = None,
        sex: str | None = None,
        site: str | None = None,
        sex_codes: SexCodes | None = None,
        age_unit: str | None = None,
    ) -> "Figure":
        """A centile chart by sex, with the people of `data` moved to its site and covariates.

        `hue` names a column of `data`, such as a diagnosis, to colour the points by.
        """
        names = [self.contents.measures[k] for k in self.contents.select(measure)]
        if len(names) > 1:
            raise InputError(f"A chart shows one measure, but '{measure}' is {listing(names)}.")
        roles = {ID: id, AGE: age, SEX: sex, SITE: site}
        people = (
            None
            if data is None
            else match_people(self.contents, data, names, roles, sex_codes, age_unit)
        )
        held = settings(self.contents, at)
        return draw_chart(chart(self.contents, names[0], people, centiles, held, hue))

    def save(self, path: PathLike) -> None:
        """Write the model as data only: no code, and no one's rows."""
        write_model(self.contents, path)


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(read_model(path))
