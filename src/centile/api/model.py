"""The fitted model, as users see it."""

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
from centile.errors import InputError, counted, listing
from centile.io.archive import check_model_output
from centile.io.files import is_path, name_of
from centile.io.reading import as_table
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
lazy from centile.analysis.findings import assessed, findings_table
lazy from centile.data.checks import vet_reference
lazy from centile.data.selection import Column
lazy from centile.io.images import VoxelLayout
lazy from centile.io.writing import table_format, write, write_runs
lazy from centile.model.adapting import NewSiteControls
lazy from centile.model.cells import Cells
lazy from centile.model.change import change_table, slope_table, whole_table
lazy from centile.model.charts import charts
lazy from centile.model.course_charts import with_courses
lazy from centile.model.course_choice import followed
lazy from centile.model.curves import Grid, curves, only_fitted, own_part, parameters, settings
lazy from centile.model.file import StoredBlocks, read_model, write_submodels
lazy from centile.model.fitting import all_left_out
lazy from centile.model.harmonizing import prepared_table
lazy from centile.model.matching import cells_of, match_table, select_for
lazy from centile.model.methods_text import methods_text
lazy from centile.model.milestones import peaks, rates
lazy from centile.model.sampling import sample
lazy from centile.model.scoring import ScoreTable, in_order, wide_scores, with_carried
lazy from centile.model.site_checks import announce_sites, new_site_table
lazy from centile.model.site_table import all_sites
lazy from centile.model.statuses import status_counts
lazy from centile.model.submodel import Submodel, measure_order, select
lazy from centile.model.summary import describe, summary_table
lazy from centile.model.visits import with_local_course
lazy from centile.published.catalogue import NAMES, named_submodels, norms_name
lazy from centile.reports.chart import draw_chart
lazy from centile.reports.figures import Figure, save_figures
lazy from centile.reports.notebook import Text, as_html
lazy from centile.reports.overview import fits_table


class Model:
    """Centile curves for a set of measures.

    Get one from `centile.fit` or `centile.load`, and not by calling this class. In a notebook, it
    shows as its card.

    Attributes:
        notes: These are the notes that were made with the model. They are never saved.

    Example:
        >>> model
        <centile.Model: auto, 2 measures, 200 people>
    """

    notes: tuple[Note, ...] = ()

    def __init__(
        self, submodels: Sequence[Submodel], left_out: Sequence[pd.DataFrame] = ()
    ) -> None:
        self.submodels, self._left_out = submodels, left_out

    def __repr__(self) -> str:
        measures = counted(len(self.measures), "measure")
        people = counted(self.people, "person", "people")
        return f"<centile.Model: {self.submodels[0].method}, {measures}, {people}>"

    def _repr_html_(self) -> str:
        if isinstance(self.submodels, StoredBlocks):  # Its table would take a pass over the file.
            return as_html(self._card())
        return as_html(self._card(), tables={"Each measure's fit": fits_table(self.submodels)})

    @property
    def measures(self) -> list[str]:
        """The measures that the model has.

        Returns:
            Their names, as in the table that was fitted.

        Example:
            >>> model.measures
            ['Left-Hippocampus', 'Right-Hippocampus']
        """
        return measure_order(self.submodels)

    @property
    def people(self) -> int:
        """The size of the reference, which is the healthy people that the model was fitted to.

        Returns:
            The number of people. For a combined model, it is that of the largest part.

        Example:
            >>> model.people
            200
        """
        return max(submodel.people for submodel in self.submodels)

    @property
    def left_out(self) -> pd.DataFrame:
        """The values that the fit left out, such as gross errors.

        Returns:
            A table with a row for each such value, and the reason. It is never saved, so that of a
            loaded model is empty.

        Example:
            >>> mistyped = controls.copy()
            >>> mistyped.loc[7, "Left-Hippocampus"] = 9000
            >>> centile.fit(mistyped).left_out
               row               id            column   value       reason
            0    7  synthetic-00007  Left-Hippocampus  9000.0  gross_error
        """
        return all_left_out(self._left_out)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """How each site that was fitted or adapted differs from the average site.

        Returns:
            A table with a row for each site and measure. It has the site's `shift`, in standard
            deviations, and its `scale`, which is over 1 where values are more spread out.

        Example:
            >>> shifts = model.sites.pivot(index="site", columns="measure", values="shift")
            >>> list(shifts.index)
            ['site00', 'site01']
        """
        # A model of images gives its sites' effects as maps.
        return all_sites(() if isinstance(self.submodels, StoredBlocks) else self.submodels)

    def summary(self) -> pd.DataFrame:
        """Describe the fit of each measure.

        Returns:
            A table with a row for each measure. Its `status` is `ok`, or says why the measure was
            not fitted.

        Example:
            >>> model.summary()[["measure", "n", "status"]]
                         measure    n status
            0   Left-Hippocampus  200     ok
            1  Right-Hippocampus  200     ok
        """
        return in_order(_stacked(list(map(summary_table, self.submodels))), self.submodels)

    @method(Info)
    def info(self, options: Info) -> str:
        """Say in plain words who the model describes, what was fitted, and how well.

        Returns:
            The model's card as a string, or with `methods` the paragraph for a paper.

        Example:
            >>> print(model.info())
            A normative model of 2 measures (2 fitted), from 200 people, ...
        """
        if options.output is not None:
            write(self.summary(), options.output)
        if not options.methods:
            return Text(self._card())
        inform("assumed", "A model does not record who was left out before the fit. Add that.")
        if isinstance(self.submodels, StoredBlocks):
            return Text(methods_text([self.submodels[0]], len(self.measures)))
        return Text(methods_text(self.submodels))

    def _card(self) -> str:
        return describe(self.submodels)

    def save(self, path: File) -> None:
        """Write the model to a file. The file holds no code, and no one's rows.

        Args:
            path: Give a path, or a file that is open for writing bytes.

        Returns:
            Nothing.

        Example:
            >>> model.save("norms.centile")
            >>> centile.load("norms.centile").people
            200
        """
        check_model_output(path)
        write_submodels(path, self.submodels)

    @method(Score)
    def score(self, options: Score) -> pd.DataFrame:
        """Say how unusual each person's values are.

        A centile is the percent of healthy people like this one who have a lower value. A z-score
        says the same in standard deviations, so 95% of healthy people lie between -1.96 and 1.96.

        Returns:
            A table with a row for each scan and measure. It has `z`, `centile`, a 95% interval for
            the centile, and a `status` that is `ok` or says why there is no score. A model of
            images writes a map of z for each scan to the folder `output`, and returns a row for
            each map.

        Example:
            >>> model.score(patients[:1])[["measure", "z", "centile"]].round({"z": 1, "centile": 0})
                         measure    z  centile
            0   Left-Hippocampus -3.3      0.0
            1  Right-Hippocampus  0.4     66.0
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
        write_runs(
            runs, len(scores.dataset) * len(scores.measures), cast("File", options.output), workers
        )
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
        assessment = assessed(self.submodels, located, data, options, workers)
        if options.findings is not None:
            write(findings_table(assessment, located), options.findings)
        columns, wanted = pd.Index(assessment.names), located if options.focal else []
        return located, [assessment.focal[:, columns.get_indexer(c.names)] for c in wanted]

    @method(Findings)
    def findings(self, options: Findings) -> pd.DataFrame:
        """Say whether each scan has anything that is rarer than in 95% of healthy people.

        This allows for the number of measures. So naming fewer `measures` asks a narrower question,
        and gets a more sensitive answer.

        Returns:
            A table with a row for each scan. `finding` says whether it has one, and `regions`
            names the measures that stand out.

        Example:
            >>> model.findings(patients)[["id", "finding", "regions"]][:1]
                            id  finding           regions
            0  synthetic-00200     True  Left-Hippocampus
        """
        submodels, data = submodels_of(self), as_table(options.data, options)
        located = cells_of(submodels, data, options, options.measures)
        assessment = assessed(submodels, located, data, options, Workers.of(options))
        return saved(findings_table(assessment, located), options.output)

    @method(Adapt)
    def adapt(self, options: Adapt) -> Model:
        """Teach the model new sites, from a few healthy people at each.

        Returns:
            A new model that also knows these sites. Its `sites` table has each one's shift and
            scale, and any misfit that they cannot mend. The first model is unchanged.

        Example:
            >>> local = model.adapt(controls[:20].assign(site="Oslo"))
            >>> local.score(patients[:1].assign(site="Oslo"))["site_adjustment"].tolist()
            ['adapted', 'adapted']
        """
        check_model_output(options.output)
        return self._adapt(options, Workers.of(options))

    def _adapt(self, options: Adapt, workers: Workers) -> Model:
        _refuse_images(options.images or options.maps)
        table = as_table(options.controls, options)
        selection = select_for(self.submodels, table, options, options.where)
        selection.refuse_patients()
        dataset, matches = match_table(self.submodels, selection)
        vet_reference(dataset, units=False)
        controls = NewSiteControls(self.submodels, dataset, matches, Scoring.of(options))
        submodels, results = controls.adapted(workers)
        for each, _, _ in results:
            submodels = with_local_course(submodels, each.cells, each.sites >= 0, controls.sites)
        model = Model([submodel.with_note(options.note) for submodel in submodels])
        found = _stacked([new_site_table(*result) for result in results])
        model.sites = all_sites(model.submodels, found)
        announce_sites(found)
        if options.cv_scores is not None:
            write(controls.left_out_scores(workers), options.cv_scores)
        saved(found, options.sites)
        return kept(model, options.output)

    @method(Change)
    def change(self, options: Change) -> pd.DataFrame:
        """Say how unusual each change between two visits is.

        Returns:
            A table with a row for each measure of each visit but a person's first. Its `z_diff` is
            the z-score of the change, against how much healthy people change.

        Example:
            >>> changes = model.change(visits, where="diagnosis=control")
            >>> healthy = changes["z_diff"][changes["id"].isin(controls["id"])]
            >>> print(f"{healthy.std():.0f}")  # As for any z-score, the SD is 1 in healthy people.
            1
        """
        if options.slopes is not None:
            table_format(options.slopes)
        table_of = self._followed(options)
        table = table_of(partial(change_table, interval=options.interval))
        if options.slopes is not None:
            write(table_of(slope_table), options.slopes)
        return saved(table, options.output)

    @method(Followed)
    def slopes(self, options: Followed) -> pd.DataFrame:
        """Find each person's change in a year, over all of their visits.

        Returns:
            A table with a row for each person and measure. It has the `slope` in the measure's
            units, and `slope_z`, which says how unusual that is.

        Example:
            >>> slopes = model.slopes(visits, where="diagnosis=control")
            >>> slopes[["id", "measure", "visits", "years"]][:2]
                            id            measure  visits  years
            0  synthetic-00000   Left-Hippocampus       2    2.0
            1  synthetic-00000  Right-Hippocampus       2    2.0
        """
        return saved(self._followed(options)(slope_table), options.output)

    def _followed(self, options: Followed) -> Callable[[Callable[..., Any]], pd.DataFrame]:
        submodels, table = submodels_of(self), as_table(options.data, options)
        controls = None if options.controls is None else as_table(options.controls, options)
        return partial(whole_table, submodels, *followed(submodels, table, controls, options))

    @method(Sample)
    def sample(self, options: Sample) -> pd.DataFrame:
        """Draw a synthetic cohort that is like the model's healthy people.

        The columns are drawn independently, so the measures are not correlated as real ones are.

        Returns:
            A table with a row for each synthetic person.

        Example:
            >>> women = model.sample(50, at={"sex": "F"})
            >>> len(women), set(women["sex"])
            (50, {'F'})
        """
        table = sample(submodels_of(self), options.people, options.at, options.seed)
        return saved(table, options.output)

    @method(Prepare)
    def prepare(self, options: Prepare) -> pd.DataFrame:
        """Apply the model's own correction for head size, and its harmonising, to a table.

        Returns:
            A copy of the table, with the corrected values. A value becomes blank only if what a
            step takes out of it is unknown, as at a new site.

        Example:
            >>> corrected = centile.fit(controls, head_size="residual")
            >>> corrected.prepare(patients).shape == patients.shape
            True
        """
        table = as_table(options.data, options)
        return prepared_table(submodels_of(self), table, Scoring.of(options))

    @method(Curves)
    def curves(self, options: Curves) -> pd.DataFrame:
        """Give the value at which each centile lies, at each age.

        The curves are for an average site, with other covariates at their typical values, unless
        `at` fixes them, as in `{"sex": "F", "eTIV": 1.4e6}`.

        Returns:
            A table with a row for each fitted measure, sex, age and centile. It has the `value`,
            and its 95% band from `low` to `high`.

        Example:
            >>> curves = model.curves([5, 50, 95], ages=[60], at={"sex": "F"}, measures="Left-*")
            >>> curves[["age", "centile", "value"]].round({"value": -2})
                age  centile   value
            0  60.0      5.0  3300.0
            1  60.0     50.0  3900.0
            2  60.0     95.0  4500.0
        """
        data, given = options.data, options.centiles
        if data is not None and options.figure is None:
            raise InputError("--data needs --figure.")
        if options.figure is None and any(v is not None for v in vars(Ahead.of(options)).values()):
            raise InputError("--thrive, --interval and --controls need --figure.")
        named = Schema.of(options) != Schema(progress=options.progress)
        if data is None and (options.hue or options.labels or (named and options.controls is None)):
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
        """Give the parameters of the fitted distribution at each age, for the classical methods.

        Returns:
            A table with a row for each measure, sex and age. It has mu, sigma, nu and tau, as far
            as the family has them, and L, M and S for the method `lms`.

        Example:
            >>> lms = centile.fit(controls, method="lms", measures="Left-*")
            >>> lms.parameters(ages=[40, 60])[["sex", "age", "L", "M", "S"]].shape
            (4, 5)
        """
        return _stacked(list(map(parameters, self._grids(options))))

    @method(Rates)
    def rates(self, options: Rates) -> pd.DataFrame:
        """Find how fast the median changes with age.

        Returns:
            A table with a row for each measure, sex and age. It has the median's change in a year,
            in the measure's units, with a 95% interval. The site and covariates are as in `curves`.

        Example:
            >>> rates = model.rates(ages=[70], at={"sex": "F"})
            >>> (rates["rate"] < 0).tolist()  # Both sides shrink at 70.
            [True, True]
        """
        return saved(self._rates(self._grids(options)), options.output)

    @method(Peaks)
    def peaks(self, options: Peaks) -> pd.DataFrame:
        """Find the age at which each median is highest.

        Returns:
            A table with a row for each measure and sex. The age is blank if the median is highest
            at either end of the ages that the model covers.

        Example:
            >>> model.peaks(at={"sex": "F"})[["measure", "age"]].round()
                         measure   age
            0   Left-Hippocampus  33.0
            1  Right-Hippocampus  24.0
        """
        return saved(self._peaks(options), options.output)

    def _rates(self, grids: Sequence[Grid]) -> pd.DataFrame:
        return self._in_order(list(map(rates, grids)))

    def _peaks(self, options: Curves | Peaks) -> pd.DataFrame:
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
        """Draw a measure's centile chart, with a panel for each sex.

        The people of `data` are moved to the chart's site and covariates, and keep their z-scores.
        So a point lies under a curve exactly when its centile does.

        Returns:
            A Matplotlib figure, which a notebook shows as a picture.

        Example:
            >>> figure = model.plot("Left-Hippocampus", cohort, hue="diagnosis")
            >>> figure.savefig("chart.png")
        """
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
        if options.labels and not (options.hue and options.data is not None):
            raise InputError("--labels names the groups of --hue, so it needs that and --data.")
        located, hue, controls = [], None, None
        if options.controls is not None:
            table = as_table(options.controls, options)
            healthy = select_for(submodels_of(self), table, options)
            healthy.refuse_patients()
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
        plain = charts(chosen, located, centiles, options.at, hue, options.labels)
        return map(draw_chart, with_courses(plain, chosen, located, controls, options))


def opened(file: File) -> Sequence[Submodel] | VoxelLayout:
    """From a model's file, or from the name of ready norms."""
    if is_path(file) and not Path(file).is_file():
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
