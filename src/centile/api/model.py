"""The fitted model, as users see it.

What only some calls need is imported where it is used, so that each command starts sooner.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import pandas as pd
from numpy.typing import ArrayLike

from centile.api.signatures import method
from centile.api.tables import saved
from centile.arrays import Array
from centile.data.checks import vet_reference
from centile.data.selection import Column
from centile.errors import InputError, counted, listing
from centile.io.archive import check_model_output
from centile.io.files import is_path, name_of
from centile.io.images import VoxelLayout
from centile.io.reading import as_table
from centile.io.writing import table_format, write, write_runs
from centile.model.cells import Cells
from centile.model.curves import Grid, charts, curves, only_fitted, own_part, parameters, settings
from centile.model.file import StoredBlocks, read_model, write_submodels
from centile.model.fitting import all_left_out
from centile.model.harmonizing import prepared_table
from centile.model.matching import cells_of, match_table, select_for
from centile.model.scoring import ScoreTable, in_order, wide_scores, with_carried
from centile.model.statuses import status_counts
from centile.model.submodel import Submodel, measure_order, select
from centile.model.summary import describe, summary_table
from centile.notes import Note, inform
from centile.options import (
    CHART_CENTILES,
    USUAL_CENTILES,
    Adapt,
    Ahead,
    Change,
    Curves,
    File,
    Findings,
    Followed,
    Info,
    ModelLike,
    Parameters,
    Peaks,
    Plot,
    Prepare,
    Rates,
    Sample,
    Schema,
    Score,
    Scoring,
)
from centile.parallel import Workers
from centile.reports.figures import Figure, save_figures


class Model:
    """Centile curves for a set of measures. Get one from `centile.fit` or `centile.load`."""

    notes: tuple[Note, ...] = ()
    """What was noted while it was made. They are never saved."""

    def __init__(
        self, submodels: Sequence[Submodel], left_out: Sequence[pd.DataFrame] = ()
    ) -> None:
        self.submodels, self._left_out = submodels, left_out

    def __repr__(self) -> str:
        measures = counted(len(self.measures), "measure")
        people = counted(self.people, "person", "people")
        return f"<centile.Model: {self.submodels[0].method}, {measures}, {people}>"

    @property
    def measures(self) -> list[str]:
        return measure_order(self.submodels)

    @property
    def people(self) -> int:
        return max(submodel.people for submodel in self.submodels)

    @property
    def left_out(self) -> pd.DataFrame:
        """The cells that the fit left out. They are never saved, so a loaded model has none."""
        return all_left_out(self._left_out)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """One row for each adapted or fitted site and measure: its shift in SDs, and its scale."""
        from centile.model.site_table import all_sites

        # A model of images gives its sites' effects as maps.
        return all_sites(() if isinstance(self.submodels, StoredBlocks) else self.submodels)

    def summary(self) -> pd.DataFrame:
        """One row for each measure, with its status and a description of its fit."""
        return in_order(_stacked(list(map(summary_table, self.submodels))), self.submodels)

    @method(Info)
    def info(self, options: Info) -> str:
        """The model's card: who it describes, what was fitted, and how well."""
        if options.output is not None:
            write(self.summary(), options.output)
        if not options.methods:
            return self._card()
        from centile.model.methods_text import methods_text

        inform("assumed", "A model does not record who was left out before the fit. Add that.")
        if isinstance(self.submodels, StoredBlocks):
            return methods_text([self.submodels[0]], len(self.measures))
        return methods_text(self.submodels)

    def _card(self) -> str:
        return describe(self.submodels)

    def save(self, path: File) -> None:
        """Write the model, to a path or an open file, as data only: no code, and no one's rows."""
        check_model_output(path)
        write_submodels(path, self.submodels)

    @method(Score)
    def score(self, options: Score) -> pd.DataFrame:
        """One row for each input row and measure: z, centile, interval and status.

        A model of images writes ID_z maps to the folder `output`, with a row for each in
        scores.csv, which it returns.
        """
        return self._score(options, Workers.of(options))

    def _score(self, options: Score, workers: Workers) -> pd.DataFrame:
        located, focal = self._to_score(options, workers)
        if options.wide:
            return saved(wide_scores(located, self.submodels, workers), options.output)
        scores = ScoreTable(located, options.threshold, self.submodels, focal)
        tables = [scores.whole(workers)]
        table = with_carried(tables, scores.dataset, self.submodels[0].headers)
        return saved(table, options.output)

    @method(Score)
    def _write_scores(self, options: Score) -> Counter[str]:
        """For the command, which need never hold the long table. Returns each status's count."""
        workers, counts = Workers.of(options), Counter[str]()
        located, focal = self._to_score(options, workers)
        scores = ScoreTable(located, options.threshold, self.submodels, focal)
        runs = scores.runs(workers, self.submodels[0].headers)
        write_runs(runs, len(scores.dataset) * len(scores.measures), cast("File", options.output))
        for cells in located:
            counts += status_counts(cells.status)
        return counts

    def _to_score(self, options: Score, workers: Workers) -> tuple[list[Cells], list[Array]]:
        """The cells, and any focal scores of theirs. Findings are written on the way."""
        _refuse_images(options.images)
        if options.wide and options.focal:
            raise InputError("--wide gives z alone, so it takes no --focal.")
        if options.findings is not None:
            table_format(options.findings)
        data = as_table(options.data, options)
        located = cells_of(self.submodels, data, options, options.measures)
        if not options.focal and options.findings is None:
            return located, []
        from centile.analysis.findings import assessed, findings_table

        assessment = assessed(self.submodels, located, data, options, workers)
        if options.findings is not None:
            write(findings_table(assessment, located), options.findings)
        columns, wanted = pd.Index(assessment.names), located if options.focal else []
        return located, [assessment.focal[:, columns.get_indexer(c.names)] for c in wanted]

    @method(Findings)
    def findings(self, options: Findings) -> pd.DataFrame:
        """One row for each scan: is anything in it rarer than in 95% of healthy people?

        Naming fewer `measures` asks a narrower question, and gets a more sensitive answer.
        """
        from centile.analysis.findings import assessed, findings_table

        submodels, data = submodels_of(self), as_table(options.data, options)
        located = cells_of(submodels, data, options, options.measures)
        assessment = assessed(submodels, located, data, options, Workers.of(options))
        return saved(findings_table(assessment, located), options.output)

    @method(Adapt)
    def adapt(self, options: Adapt) -> "Model":
        """A new model that also knows the sites of these healthy people.

        Its `sites` table has each site's shift and scale, and what they cannot mend.
        """
        check_model_output(options.output)
        return self._adapt(options, Workers.of(options))

    def _adapt(self, options: Adapt, workers: Workers) -> "Model":
        from centile.model.adapting import NewSiteControls, announce_sites, site_table
        from centile.model.site_table import all_sites
        from centile.model.visits import with_local_course

        _refuse_images(options.images or options.maps)
        table = as_table(options.controls, options)
        selection = select_for(self.submodels, table, options, options.where)
        selection.refuse_mixed_diagnoses()
        dataset, matches = match_table(self.submodels, selection)
        vet_reference(dataset, units=False)
        controls = NewSiteControls(self.submodels, dataset, matches, Scoring.of(options))
        submodels, results = controls.adapted(workers)
        for each, _, _ in results:
            submodels = with_local_course(submodels, each.cells, each.sites >= 0, controls.sites)
        model = Model([submodel.with_note(options.note) for submodel in submodels])
        found = _stacked([site_table(*result) for result in results])
        model.sites = all_sites(model.submodels, found)
        announce_sites(found)
        if options.cv_scores is not None:
            write(controls.left_out_scores(workers), options.cv_scores)
        saved(found, options.sites)
        return kept(model, options.output)

    @method(Change)
    def change(self, options: Change) -> pd.DataFrame:
        """One row for each pair of successive visits and measure: how unusual is the change?"""
        from centile.model.change import change_table, slope_table

        if options.slopes is not None:
            table_format(options.slopes)
        table_of = self._followed(options)
        table = table_of(partial(change_table, interval=options.interval))
        if options.slopes is not None:
            write(table_of(slope_table), options.slopes)
        return saved(table, options.output)

    @method(Followed)
    def slopes(self, options: Followed) -> pd.DataFrame:
        """One row for each person and measure: their change in a year, and how unusual it is."""
        from centile.model.change import slope_table

        return saved(self._followed(options)(slope_table), options.output)

    def _followed(self, options: Followed) -> Callable[[Callable[..., Any]], pd.DataFrame]:
        from centile.model.change import whole_table
        from centile.model.course_choice import followed

        submodels, table = submodels_of(self), as_table(options.data, options)
        controls = None if options.controls is None else as_table(options.controls, options)
        return partial(whole_table, submodels, *followed(submodels, table, controls, options))

    @method(Sample)
    def sample(self, options: Sample) -> pd.DataFrame:
        """A synthetic cohort like the reference. Its columns are drawn independently."""
        from centile.model.sampling import sample

        table = sample(submodels_of(self), options.people, options.at, options.seed)
        return saved(table, options.output)

    @method(Prepare)
    def prepare(self, options: Prepare) -> pd.DataFrame:
        """A copy of the table, with the model's head-size adjustment and ComBat applied.

        A value is blank only if what a step takes out of it is unknown, as at a new site.
        """
        table = as_table(options.data, options)
        return prepared_table(submodels_of(self), table, Scoring.of(options))

    @method(Curves)
    def curves(self, options: Curves) -> pd.DataFrame:
        """One row for each fitted measure, sex, age and centile: the value and its 95% band.

        Curves are for an average site, with other covariates at their typical values, unless `at`
        fixes them, as in `{"sex": "F", "eTIV": 1.4e6}`.
        """
        data, given = options.data, options.centiles
        if data is not None and options.figure is None:
            raise InputError("--data needs --figure.")
        if options.figure is None and any(v is not None for v in vars(Ahead.of(options)).values()):
            raise InputError("--thrive, --interval and --controls need --figure.")
        named = Schema.of(options) != Schema(progress=options.progress)
        if data is None and (options.hue or (named and options.controls is None)):
            raise InputError("Columns are named only for --data. Choose curves by --ages and --at.")
        for file in filter(None, [options.rates, options.peaks]):
            table_format(file)
        grids, workers = self._grids(options), Workers.of(options)
        centiles = USUAL_CENTILES if given is None else given
        table = self._in_order([curves(grid, centiles, workers) for grid in grids])
        if options.rates is not None:
            write(self._rates(grids), options.rates)
        if options.peaks is not None:
            write(self._peaks(options), options.peaks)
        if options.parameters is not None:
            write(_stacked(list(map(parameters, grids))), options.parameters)
        if options.figure is not None:
            chosen = [(grid.submodel, k) for grid in grids for k in grid.measures]
            figures = self._figures(chosen, options, CHART_CENTILES if given is None else given)
            save_figures(figures, len(chosen), options.figure, options.progress)
        return saved(table, options.output)

    @method(Parameters)
    def parameters(self, options: Parameters) -> pd.DataFrame:
        """As `curves`, but of mu, sigma, nu and tau; and of L, M and S for the LMS method."""
        return _stacked(list(map(parameters, self._grids(options))))

    @method(Rates)
    def rates(self, options: Rates) -> pd.DataFrame:
        """One row for each measure, sex and age: the median's change in a year, and its interval.

        It is in the measure's own units, for the site and covariates that `curves` takes.
        """
        return saved(self._rates(self._grids(options)), options.output)

    @method(Peaks)
    def peaks(self, options: Peaks) -> pd.DataFrame:
        """One row for each measure and sex: the age at which the median is highest.

        It is blank if that is at an end of the ages that the reference supports.
        """
        return saved(self._peaks(options), options.output)

    def _rates(self, grids: Sequence[Grid]) -> pd.DataFrame:
        from centile.model.milestones import rates

        return self._in_order(list(map(rates, grids)))

    def _peaks(self, options: Curves | Peaks) -> pd.DataFrame:
        from centile.model.milestones import peaks

        return self._in_order([peaks(*each) for each in self._held(options)])

    def _held(
        self, options: Curves | Parameters | Peaks
    ) -> list[tuple[Submodel, dict[str, float], Array]]:
        chosen = only_fitted(self._select(options.measures))
        return [(s, settings(s, own_part(options.at, s, chosen)), some) for s, some in chosen]

    def _in_order(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        submodels = self.submodels if isinstance(self.submodels, list | tuple) else ()
        return in_order(_stacked(tables), submodels)

    @method(Plot)
    def plot(self, options: Plot) -> Figure:
        """A centile chart by sex, with the people of `data` moved to its site and covariates."""
        chosen = [(submodel, k) for submodel, some in self._select(options.measure) for k in some]
        if chosen[1:]:
            names = listing(submodel.measures[k] for submodel, k in chosen)
            raise InputError(f"A chart shows one measure, but '{options.measure}' is {names}.")
        return next(self._figures(chosen, options, options.centiles))

    def _select(self, measures: Sequence[str] | str | None) -> list[tuple[Submodel, Array]]:
        return select(self.submodels, measures)

    def _grids(self, options: Curves | Parameters) -> list[Grid]:
        return [Grid(each, options.ages, held, some) for each, held, some in self._held(options)]

    def _figures(
        self, chosen: Sequence[tuple[Submodel, int]], options: Curves | Plot, centiles: ArrayLike
    ) -> Iterator[Figure]:
        from centile.model.course_charts import with_courses

        located, hue, controls = [], None, None
        if options.controls is not None:
            table = as_table(options.controls, options)
            healthy = select_for(submodels_of(self), table, options)
            healthy.refuse_mixed_diagnoses()
            controls = cells_of(self.submodels, healthy, Scoring.of(options))
        if options.data is not None:
            submodels, table = submodels_of(self), as_table(options.data, options)
            hue = (
                Column(table.require(options.hue, "named as hue"), "factor")
                if options.hue
                else None
            )
            names = [submodel.measures[k] for submodel, k in chosen]
            located = cells_of(submodels, table, Scoring.of(options), names, filter(None, [hue]))
        from centile.reports.chart import draw_chart

        plain = charts(chosen, located, centiles, options.at, hue)
        return map(draw_chart, with_courses(plain, chosen, located, controls, options))


def opened(file: File) -> Sequence[Submodel] | VoxelLayout:
    """From a model's file, or from the name of ready norms."""
    if is_path(file) and not Path(file).is_file():
        from centile.published.catalogue import NAMES, named_submodels, norms_name

        if name := norms_name(file):
            return named_submodels(name)
        if str(file).isalpha() and not Path(file).exists():
            raise InputError(
                f"There is no model file {file}, and the ready norms are {listing(NAMES)}."
            )
    return read_model(file)


def submodels_of(model: ModelLike) -> Sequence[Submodel]:
    """Those of a model of a table's columns, which is opened if it is a file."""
    if not (isinstance(model, Model) or is_path(model) or hasattr(model, "read")):
        raise InputError(f"This takes a model, or its file; not {model!r}.")
    found = model.submodels if isinstance(model, Model) else opened(cast("File", model))
    if isinstance(found, VoxelLayout | StoredBlocks):
        name = name_of(model, "This")
        raise InputError(f"{name} is a model of images, which only score, adapt and info can use.")
    return found


def kept(model: Model, file: File | None) -> Model:
    if file is not None:
        model.save(file)
    return model


def _refuse_images(given: object) -> None:
    if given:
        raise InputError("This model is of a table's columns, so it takes no --images or --maps.")


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
