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
from centile.model import left_out, words
from centile.model.chart import chart
from centile.model.contents import Contents, select
from centile.model.curves import USUAL_CENTILES, curves, parameters
from centile.model.file import read_model, write_model
from centile.model.grid import Grid, settings
from centile.model.people import Declared, match_people
from centile.model.scoring import Threshold, prepared_table, score, wide_scores
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model:
    """Centile curves for a set of measures. Get one from `centile.fit` or `centile.load`."""

    def __init__(self, parts: Sequence[Contents], left_out: Sequence[pd.DataFrame] = ()) -> None:
        self.parts = tuple(parts)
        self._left_out = left_out

    def __repr__(self) -> str:
        return (
            f"<centile.Model: {self.parts[0].method}, {counted(len(self.measures), 'measure')}, "
            f"{counted(self.people, 'person', 'people')}>"
        )

    @property
    def measures(self) -> list[str]:
        return [name for part in self.parts for name in part.measures]

    @property
    def people(self) -> int:
        return max(part.people for part in self.parts)

    @property
    def left_out(self) -> pd.DataFrame:
        """The cells that the fit left out. They are never saved, so a loaded model has none."""
        if not self._left_out:
            return pd.DataFrame(columns=left_out.COLUMNS)
        return pd.concat(self._left_out).sort_values(["row", "column"], ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """One row for each measure, with its status and a description of its fit."""
        return _stacked([words.summary(part) for part in self.parts])

    def info(self) -> str:
        """What was fitted, in plain words."""
        return "\n\n".join(map(words.describe, self.parts))

    def score(
        self,
        data: Data,
        *,
        measures: Sequence[str] | str | None = None,
        threshold: Threshold = 2.5,
        wide: bool = False,
        guards: bool = True,
        new_sites: str | None = None,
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
            new_sites: For sites that the model has not seen. "population" allows for the spread of
                sites. "average" takes them to be the average site, which makes too many extreme.
            id, age, sex, site: Columns whose headers are neither the model's nor the usual ones.
            sex_codes: The model's sex for each of the table's codes, such as `{1: "M", 2: "F"}`.
            age_unit: months, weeks or days, if the table's ages are not in years.
            workers: The number of cores to use. By default, all.
            progress: Whether to show a progress bar.
        """
        pool = Workers(workers, progress)
        roles = {ID: id, AGE: age, SEX: sex, SITE: site}
        declared = Declared(roles, sex_codes, age_unit, guards, new_sites)
        matched = match_people(self.parts, data, measures, declared)
        if wide:
            return wide_scores(matched, pool)
        scores = _stacked([score(people, threshold, pool) for people in matched])
        return (
            scores.sort_values("row", kind="stable", ignore_index=True) if matched[1:] else scores
        )

    def prepare(
        self,
        data: Data,
        *,
        guards: bool = True,
        sex_codes: SexCodes | None = None,
        age_unit: str | None = None,
        **roles: str | None,
    ) -> pd.DataFrame:
        """A copy of the table, with the model's head-size adjustment and ComBat applied.

        The options are those of `score`. A cell that could not be scored is blank.
        """
        declared = Declared(roles, sex_codes, age_unit, guards)
        return prepared_table(match_people(self.parts, data, None, declared))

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
        pool = Workers(workers, progress)
        return _stacked([curves(grid, centiles, pool) for grid in self._grids(ages, at, measures)])

    def parameters(
        self,
        ages: ArrayLike | None = None,
        at: Where | None = None,
        *,
        measures: Sequence[str] | str | None = None,
    ) -> pd.DataFrame:
        """As `curves`, but of mu, sigma, nu and tau; and of L, M and S for the LMS method."""
        return _stacked([parameters(grid) for grid in self._grids(ages, at, measures)])

    def _grids(
        self, ages: ArrayLike | None, at: Where | None, measures: Sequence[str] | str | None
    ) -> list[Grid]:
        chosen = select(self.parts, measures)
        return [Grid(part, ages, settings(part, at), own) for part, own in chosen]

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
        chosen = select(self.parts, measure)
        names = [part.measures[k] for part, own in chosen for k in own]
        if len(names) > 1:
            raise InputError(f"A chart shows one measure, but '{measure}' is {listing(names)}.")
        part, (position,) = chosen[0]
        declared = Declared({ID: id, AGE: age, SEX: sex, SITE: site}, sex_codes, age_unit)
        people = None if data is None else match_people([part], data, names, declared)[0]
        return draw_chart(chart(part, position, people, centiles, settings(part, at), hue))

    def save(self, path: PathLike) -> None:
        """Write the model as data only: no code, and no one's rows."""
        write_model(self.parts, path)


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(read_model(path))
