"""What a course adds to a centile chart: people's next values, and thrive lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from centile.arrays import Array, centile_list
from centile.errors import InputError
from centile.model.cells import Cells
from centile.model.change import change_scores, next_interval
from centile.model.charts import Chart
from centile.model.course import Course
from centile.model.course_choice import by_kept_courses, controls_course
from centile.model.course_scores import thrive_step
from centile.model.curves import level_values, own_part, settings
from centile.model.statuses import CODES, cell_status
from centile.model.submodel import Submodel
from centile.model.visits import visit_rows, visits_of
from centile.notes import inform, muted
from centile.options import Curves, Plot
from centile.terms.variables import AGE, SEX, SITE, Factor, levels_of

MAX_FORECASTS = 20
"""More would hide each other."""
MAX_STARTS, LINE_POINTS = 10, 7


def with_courses(
    charts: Iterable[Chart],
    chosen: Sequence[tuple[Submodel, int]],
    located: Sequence[Cells],
    controls: Sequence[Cells] | None,
    options: Curves | Plot,
) -> Iterator[Chart]:
    learnt = {id(cells.submodel): [controls_course(cells)] for cells in controls or ()}
    asked = options.thrive is not None or options.interval is not None or controls is not None
    for chart, (submodel, measure) in zip(charts, chosen, strict=True):
        known = submodel.courses if controls is None else learnt.get(id(submodel), ())
        if not (courses := [course for course in known if course.has(np.array(measure))]):
            if asked:
                raise InputError(
                    f"Forecasts and thrive lines need healthy people's repeat visits, and there "
                    f"are too few for {chart.measure}. Give some with --controls."
                )
            yield chart
            continue
        held = settings(submodel, own_part(options.at, submodel, chosen))
        site = (
            levels_of(submodel.variables, SITE)[int(held[SITE])] if held.get(SITE, -1) >= 0 else ""
        )
        course = next((each for each in courses[::-1] if site in each.sites), courses[0])
        interval = next_interval([course], options.interval)
        if interval > course.reach:
            raise InputError(
                f"interval may be up to {course.reach:g} years, which is twice as long as any "
                "healthy person was followed."
            )
        drawing, forecasts, thrive = _Drawing(submodel, measure, held, interval), None, None
        for cells in located:
            if cells.submodel is submodel and measure in cells.measures:
                forecasts = drawing.forecasts(cells.of_measure(measure), courses, chart)
        if options.thrive is not None:
            starts = chart.curves["centile"].unique()
            thrive = drawing.thrive(course, starts, centile_list(options.thrive))
        yield replace(chart, forecasts=forecasts, thrive=thrive, interval=interval)


class _Drawing:
    def __init__(
        self, submodel: Submodel, measure: int, held: dict[str, float], interval: float
    ) -> None:
        self.submodel, self.held, self.interval = submodel, held, interval
        self.measures, self.sex = np.array([measure]), submodel.variables.get(SEX)

    def forecasts(
        self, cells: Cells, courses: Sequence[Course], chart: Chart
    ) -> pd.DataFrame | None:
        """From each person's last visit that is on the chart."""
        assert chart.points is not None
        shown = chart.points[chart.points["scored"]]
        rows = visit_rows(cells.dataset, shown.index.to_numpy())
        if not 0 < (people := len(set(cells.dataset.person[rows]))) <= MAX_FORECASTS:
            if people:
                inform("course", f"Forecasts are drawn only for up to {MAX_FORECASTS} people.")
            return None
        judged = by_kept_courses(visits_of(cells, rows), courses)
        with muted():
            later, _, _, found = change_scores(judged, self.interval)
        last = np.diff(judged.histories.person[later], append=-1) != 0
        table = shown.loc[rows[later[last]]]
        ages = table[AGE].to_numpy() + self.interval
        sexes = judged.cells.covariates.get(SEX, 0 * rows)[later[last]]
        low, high = (self._values(ages, sexes, z[last, 0]) for z in found[-2:])
        return table.assign(next_age=ages, low=low, high=high).dropna(subset="low")

    def thrive(self, course: Course, starts: Array, centiles: Array) -> pd.DataFrame:
        """From each curve at some ages, to where a gain at each centile leads."""
        age, years = self.submodel.age, self.interval
        room = age.maximum - age.minimum - years
        if room < 0 or not years:
            raise InputError("Thrive lines need an interval over 0, and within the model's ages.")
        count = int(min(room // years + 1, MAX_STARTS))
        sexes = [self.held[SEX]] if SEX in self.held else range(len(self._sexes) or 1)
        grid = np.meshgrid(sexes, age.minimum + np.linspace(0, room, count), starts, centiles)
        sex, ages, start, centile = (part.ravel() for part in grid)
        # The curves are widened by the fit's uncertainty, and a course is of the fitted z.
        norm = self.submodel.predict(self._covariates(ages, sex), self.measures)
        z = norm.fitted_z(norm.quantile(ndtri(start / 100)[:, None]))[:, 0]
        end = thrive_step(course.of(self.measures), ages, z, years, ndtri(centile / 100))
        points = LINE_POINTS if self.submodel.bounds is None else 2
        line, share = np.arange(len(z)).repeat(points), np.linspace(0, 1, points)
        share = np.resize(share, len(line))
        ages, z = ages[line] + share * years, z[line] + share * (end - z)[line]
        table = pd.DataFrame({"line": line, "centile": centile[line], AGE: ages})
        if isinstance(self.sex, Factor):
            table[SEX] = level_values(self.sex).take(sex[line].astype(int))
        return table.assign(value=self._values(ages, sex[line], z))

    @property
    def _sexes(self) -> tuple[str, ...]:
        return levels_of(self.submodel.variables, SEX)

    def _covariates(self, ages: Array, sexes: Array) -> dict[str, Array]:
        covariates = {name: np.full(len(ages), value) for name, value in self.held.items()}
        covariates[AGE] = np.minimum(ages, self.submodel.age.high)
        return covariates | ({SEX: sexes.astype(int)} if self.sex else {})

    def _values(self, ages: Array, sexes: Array, z: Array) -> Array:
        """Under the chart's covariates, or NaN where the model has no curves."""
        submodel, covariates = self.submodel, self._covariates(ages, sexes)
        outside = ages > submodel.age.high
        status = cell_status(submodel, self.measures, covariates, outside * CODES["out_of_range"])
        values = submodel.fitted_quantile(covariates, self.measures, np.nan_to_num(z)[:, None])
        return np.where((status[:, 0] == 0) & ~np.isnan(z), values[:, 0], np.nan)
