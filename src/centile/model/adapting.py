"""Move a model to new sites from their controls alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from centile.arrays import Array, all_present
from centile.data.dataset import Dataset
from centile.data.selection import role_columns
from centile.data.sexes import parse_codes
from centile.distributions.bounded import Bounds
from centile.distributions.regression import Regression
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.model.cells import Cells, Match
from centile.model.guards import all_guarded
from centile.model.scoring import score, with_carried
from centile.model.site_effects import Adaptation, Offsets, base_of, ruler_of
from centile.model.site_estimates import Evidence, estimate_offsets
from centile.model.sites import require_movable
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.options import USUAL_THRESHOLD, Scoring
from centile.parallel import Workers, slices, tuned_for_small_arrays
from centile.terms.groups import Groups
from centile.terms.variables import AGE, AVERAGE, NEW_SITE, SEX, SITE, Covariates, Factor, take
from centile.terms.weights import Weights

LOCAL = "local"
"""The name of the site of controls whose table has no site column."""
MAX_NEW_SITES = 1_000
MAX_LEFT_OUT_GROUPS = 50
BLOCK_CELLS = 100_000


@dataclass(frozen=True)
class Controls:
    """Controls matched to one part of a model, to which their sites have been added."""

    cells: Cells
    first: int
    """The code of the first of those sites."""
    counted: Array
    """Whether each row is at one of them, and can be scored."""

    @property
    def sites(self) -> Array:
        return self.cells.covariates[SITE] - self.first

    def weights(self, rows: Array) -> Weights:
        return self.cells.dataset.weights(rows)


class NewSiteControls:
    """A table of controls from sites that a model has not seen."""

    def __init__(
        self,
        submodels: Sequence[Submodel],
        dataset: Dataset,
        matches: Sequence[Match],
        options: Scoring,
    ) -> None:
        self.dataset, site = dataset, role_columns(dataset.roles).get(SITE)
        names = dataset.labels(site).names if site else [LOCAL]
        self.names = set(names)
        if len(names) > MAX_NEW_SITES:
            raise InputError(f"The limit is {MAX_NEW_SITES:,} new sites, not {len(names):,}.")
        if site is None and any(map(_has_local, matches)):
            raise InputError(
                f"These controls name no site, and the model already has the site '{LOCAL}'. "
                + how(
                    "If "
                    "they are from another scanner, name it, as in --set site=Oslo. To estimate "
                    f"'{LOCAL}' anew, add --set site={LOCAL} (set= in Python).",
                    "set",
                    plain="Give their site a new name, or that one to learn it anew.",
                )
            )
        self.before = submodels
        self.submodels = [
            self._with_room(_noting_codes(each, dataset), names) for each in submodels
        ]
        fitted = {name.casefold() for submodel in submodels for name in submodel.reference_sites}
        if old := [name for name in names if name.casefold() in fitted]:
            warn(
                "sites",
                f"The model was fitted on {listing(old)}, and keeps what it knows of "
                f"{'them' if old[1:] else 'it'}. If that is another scanner, give it a new name.",
            )
        self.sites = [name for name in names if name not in old]
        if not self.sites:
            raise InputError("These controls are from no site that is new to the model.")
        roomy = dict(zip(map(id, submodels), self.submodels, strict=True))
        moved = []
        for match in matches:
            columns = {**match.columns, **({SITE: site} if site else {})}
            moved.append(replace(match, submodel=roomy[id(match.submodel)], columns=columns))
        self.controls = list(map(self._controls, all_guarded(moved, dataset, options)))

    def _with_room(self, submodel: Submodel, names: Sequence[str]) -> Submodel:
        """The same model with the new sites added, knowing nothing of them yet."""
        require_movable(submodel)
        fitted = {name.casefold() for name in submodel.reference_sites}
        new = tuple(name for name in names if name.casefold() not in fitted)
        if not new:
            return submodel
        again = {name.casefold() for name in new}
        others = [name.casefold() not in again for name in submodel.adaptation.sites]
        submodel = _keeping(submodel, np.array(others, dtype=bool))
        old = submodel.adaptation
        offsets = [submodel.prior_offsets(level, len(new)) for level in range(len(submodel.strata))]
        if old.sites:
            offsets = [a.beside(b) for a, b in zip(old.offsets, offsets, strict=True)]
        adaptation = Adaptation(old.sites + new, old.controls + (0,) * len(new), tuple(offsets))
        headers = {SITE: self.dataset.roles.get(SITE, SITE), **submodel.headers}
        ages = submodel.site_ages and submodel.site_ages.without(again)
        return _adapted(submodel, adaptation).with_fields(headers=headers, site_ages=ages)

    def _unknown(self, submodel: Submodel) -> Submodel:
        """A part that the controls have no measure of."""
        adaptation = submodel.adaptation
        for offsets in adaptation.offsets:
            offsets.known[:, [name in self.names for name in adaptation.sites]] = False
        return submodel

    def _controls(self, cells: Cells) -> Controls:
        submodel = cells.submodel
        added = sum(name in self.names for name in submodel.adaptation.sites)
        first = len(submodel.reference_sites) + len(submodel.adaptation.sites) - added
        usable = (cells.covariates[SITE] >= first) & (cells.status == 0).any(axis=1)
        # In the margin beyond the reference's ages, a site cannot be told from a wrong curve.
        age = submodel.age
        usable &= (cells.ages >= age.minimum) & (cells.ages <= age.maximum)
        return Controls(cells, int(first), usable)

    def adapted(
        self, workers: Workers, keep: Collection[str] | None = None
    ) -> tuple[list[Submodel], list[tuple[Controls, Submodel, Array]]]:
        """The new submodels; and for those with controls, the cells that were used.

        The sites in `keep` stay. By default, they are those that had a usable control.
        """
        results = [(each, *estimate(each, each.counted, workers)) for each in self.controls]
        _note_gross(results)
        done = {id(controls.cells.submodel): submodel for controls, submodel, _ in results}
        submodels = [
            _filled_in(done.get(id(submodel)) or self._unknown(submodel), before)
            for submodel, before in zip(self.submodels, self.before, strict=True)
        ]
        if keep is None:
            adaptations = [submodel.adaptation for submodel in submodels]
            keep = {site for each in adaptations for site in compress(each.sites, each.controls)}
        if missed := [name for name in self.sites if name not in keep]:
            message = f"No control at {listing(missed)} is within the model's ages and covariates"
            if len(missed) == len(self.sites):
                raise InputError(f"{message}, so there is nothing to adapt on.")
            warn("sites", f"{message}, so people there stay new_site.")
        marks = [np.array([site in keep for site in each.adaptation.sites]) for each in submodels]
        return list(map(_keeping, submodels, marks, strict=True)), results

    def left_out_scores(self, workers: Workers) -> pd.DataFrame:
        """Each control's scores from the model adapted on the others."""

        def without(controls: Controls, turn: Array, k: int) -> pd.DataFrame:
            submodel, _ = estimate(controls, controls.counted & (turn != k), Workers())
            rows = np.flatnonzero(turn == k)
            scores = score(controls.cells.take(rows, submodel), USUAL_THRESHOLD)
            held_out = np.repeat(controls.sites[rows] >= 0, len(controls.cells.measures))
            return scores.assign(held_out=held_out)

        tables, families = [], pd.Series(self.dataset.family)
        for controls in self.controls:
            # Each site gives up one family at a time, or an even share if it is large.
            ranks = families.groupby(controls.sites).rank(method="dense")
            turn = (
                ranks.groupby(families).transform("first").to_numpy(dtype=int) % MAX_LEFT_OUT_GROUPS
            )
            turns, work = np.unique(turn).tolist(), partial(without, controls, turn)
            tables += workers.map(work, turns, "Leaving each out", long=len(turns) > 8)
        return with_carried(tables, self.dataset, self.submodels[0].headers, self.submodels)


def _has_local(match: Match) -> bool:
    """Whether the site of an earlier table with no site column has any of these measures."""
    sites, offsets = match.submodel.adaptation.sites, match.submodel.adaptation.offsets
    return LOCAL in sites and any(
        o.known[match.measures, sites.index(LOCAL)].any() for o in offsets
    )


def _noting_codes(submodel: Submodel, dataset: Dataset) -> Submodel:
    """A site's patients will have its sex codes, which must not pass for the reference's."""
    if not isinstance(sex := submodel.variables.get(SEX), Factor):
        return submodel
    usual = {level.casefold(): level for level in sex.levels} | dict(submodel.coding.sex_codes)
    given = parse_codes(dataset.schema.sex_codes)
    disputed = (code for code, meant in given.items() if usual.get(code, meant) != meant)
    return replace(submodel, coding=submodel.coding.disputing(disputed))


def _note_gross(results: Sequence[tuple[Controls, Submodel, Array]]) -> None:
    places, count = [], 0
    for controls, _, used in results:
        cells = controls.cells
        rows, columns = np.nonzero((cells.status == 0) & controls.counted[:, None] & ~used)
        first = zip(columns.tolist(), cells.dataset.row_names(rows[:6]), strict=False)
        places += [f"{cells.names[k]} in {row}" for k, row in first]
        count += len(rows)
    if count:
        named = listing(places, total=count)
        warn("left_out", f"Left out {counted(count, 'value')} as gross errors: {named}.")


def estimate(controls: Controls, marked: Array, workers: Workers) -> tuple[Submodel, Array]:
    """The model with its new sites estimated from the marked rows, and the cells used."""
    cells, submodel = controls.cells, controls.cells.submodel
    old, start = submodel.adaptation, controls.first - len(submodel.reference_sites)
    count, used = len(old.sites) - start, np.zeros(cells.values.shape, dtype=bool)
    values = np.where(cells.status == 0, cells.prepared(), np.nan)
    rulers = (replace(stratum, norm=ruler_of(stratum.norm)) for stratum in submodel.strata)
    ruled = replace(submodel, strata=tuple(rulers))

    def at_level(level: int, elsewhere: Evidence) -> tuple[Offsets, Evidence]:
        stratum, evidence = submodel.strata[level], Evidence.none(len(submodel.measures), count)
        inside = cells.covariates[submodel.by] == level if submodel.by else True
        rows = np.flatnonzero(marked & inside)
        codes = {SITE: np.full(len(rows), AVERAGE), NEW_SITE: controls.sites[rows]}
        covariates, y = take(cells.covariates, rows) | codes, values[rows]
        base = base_of(stratum.norm)
        offsets, sd = submodel.prior_offsets(level, count), submodel.site_spreads[level]
        offsets.known[:] = False
        if len(rows):
            with tuned_for_small_arrays():
                if submodel.bounds is not None:
                    y = _intervals(submodel, submodel.bounds, covariates, cells.measures, y)
                elif not isinstance(stratum.norm, Regression):
                    y = ruled.fitted_z(covariates, cells.measures, cells.values[rows]) + 0 * y
                people = covariates, submodel.typical_row(level) | {SITE: codes[SITE][:1]}
                weights = controls.weights(rows)
                jobs = [
                    (
                        replace(base, estimates=base.estimates[k]),
                        sd[k],
                        elsewhere[k],
                        y[:, block],
                        *people,
                        weights,
                    )
                    for block in slices(y.shape[1], max(BLOCK_CELLS // len(rows), 16))
                    for k in [cells.measures[block]]
                ]
            done = workers.map(lambda job: estimate_offsets(*job), jobs)
            found, said, marks = zip(*done, strict=True)
            offsets[cells.measures], used[rows] = Offsets.concatenate(found), np.hstack(marks)
            evidence[cells.measures] = Evidence.concatenate(said)
        if start:
            offsets = old.offsets[level].of_sites(np.arange(start)).beside(offsets)
        return offsets, evidence

    nothing = Evidence.none(len(submodel.measures), count)
    strata, alone = zip(*(at_level(k, nothing) for k in range(len(submodel.strata))), strict=True)
    if len(strata) > 1:
        strata = tuple(at_level(k, own.from_others(alone))[0] for k, own in enumerate(alone))
    rows = np.flatnonzero(used.any(axis=1))
    sites, weights = controls.sites[rows], controls.weights(rows)
    sizes = weights.people_in(Groups(sites, count), all_present(len(rows)))[:, 0]
    adaptation = Adaptation(old.sites, (*old.controls[:start], *map(int, sizes)), tuple(strata))
    found_at = cells.covariates[AGE][rows], sites, old.sites[start:], weights
    ages = submodel.site_ages and submodel.site_ages.with_sites(submodel.age, *found_at)
    return _adapted(submodel, adaptation).with_fields(site_ages=ages), used


def _intervals(
    submodel: Submodel, bounds: Bounds, covariates: Covariates, measures: Array, y: Array
) -> Array:
    """On the scale that a site's effects act on, with a last axis of two."""
    if isinstance(submodel.strata[0].norm, Regression):
        return bounds[measures].intervals(y)
    average = submodel.predict(covariates, measures, uncertain=False)
    ends = average.map(lambda tile, y: tile.z_range(y, fitted=True), 2, y)
    return np.moveaxis(ends + 0 * y, 0, -1)


def _filled_in(submodel: Submodel, before: Submodel) -> Submodel:
    """A site that is adapted again keeps what was known of the measures that it now lacks."""
    new, old = submodel.adaptation, before.adaptation
    places, controls = {name.casefold(): k for k, name in enumerate(new.sites)}, list(new.controls)
    for site, name in enumerate(old.sites):
        k = places[name.casefold()]
        controls[k] = controls[k] or old.controls[site]
        for offsets, earlier in zip(new.offsets, old.offsets, strict=True):
            offsets.fill(k, earlier, site)
    return _adapted(submodel, replace(new, controls=tuple(controls))) if old.sites else submodel


def _keeping(submodel: Submodel, keep: Array) -> Submodel:
    """With only some of its adapted sites."""
    old, sites = submodel.adaptation, np.flatnonzero(keep)
    if len(sites) == len(old.sites):
        return submodel
    names, controls = (tuple(part[k] for k in sites) for part in (old.sites, old.controls))
    offsets = tuple(level.of_sites(sites) for level in old.offsets) if len(sites) else ()
    return _adapted(submodel, Adaptation(names, controls, offsets))  # type: ignore[arg-type]


def _adapted(submodel: Submodel, adaptation: Adaptation) -> Submodel:
    assumed = dict(submodel.assumed)
    # A table with no site column is from the local site, or else from a reference that had none.
    if LOCAL in adaptation.sites:
        assumed[SITE] = len(submodel.reference_sites) + adaptation.sites.index(LOCAL)
    elif not submodel.reference_sites:
        assumed[SITE] = AVERAGE
    elif assumed.get(SITE, AVERAGE) != AVERAGE:
        del assumed[SITE]
    return submodel.with_fields(adaptation=adaptation, assumed=assumed)
