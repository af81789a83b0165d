"""What is unusual about each scan, at cut-offs that only 5% of healthy people pass anywhere."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from centile.analysis.ties import ZRange, z_range
from centile.arrays import Array, column_means
from centile.data.selection import Selection
from centile.data.table import Table
from centile.distributions.base import INTERVAL_Z
from centile.errors import InputError
from centile.methods.factors import Factors, conditional, with_scanner
from centile.model.cells import Cells, names_in_model, names_in_table, row_adjustments
from centile.model.joint import (
    FALSE_ALARMS,
    GLOBAL,
    KINDS,
    SHARES,
    Joint,
    distinct_sums,
    focal_evidence,
    normal_cut,
    sum_sds,
    tissue_weights,
)
from centile.model.matching import cells_of
from centile.model.scoring import with_carried
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import CODES
from centile.model.submodel import Submodel
from centile.notes import muted
from centile.options import Findings, Report, Score
from centile.parallel import Workers

SCANNER_VARIANCE = 0.45
"""Of a typical unknown scanner's shifts, in squared SDs."""
AGREEMENT = {"focal": 0.3, "global": 0.7}
"""The correlation of a scanner's shifts in two measures. Each score takes its cautious end."""
RISE_FOR_A_DOUBLING = 0.07
"""Of a cut-off with no correlations to go by, as real tails are heavier than normal ones."""


@dataclass(frozen=True)
class Assessment:
    """Arrays of cells are (rows, measures), of the measures that were asked about."""

    names: list[str]
    z: Array
    """For a tied value, the least unusual z that it can stand for."""
    focal: Array
    globals: Array
    """(rows; all, and then each of KINDS)"""
    overall_centile: Array
    cuts: Array
    """(rows; z, focal and global)"""

    def __getitem__(self, rows: Any) -> Assessment:
        return Assessment(self.names, *(part[rows] for part in list(vars(self).values())[1:]))

    @property
    def by_z(self) -> Array:
        return np.asarray(np.abs(self.z) > self.cuts[:, :1])

    @property
    def by_focal(self) -> Array:
        evidence = focal_evidence(self.z, self.focal)
        # A loss on one side makes its healthy partner look large, which is no second finding.
        strongest = np.take_along_axis(
            self.focal, np.nan_to_num(evidence).argmax(axis=1)[:, None], 1
        )
        echo = (self.focal * strongest < 0) & (np.abs(self.z) < INTERVAL_Z)
        return np.asarray((evidence > self.cuts[:, 1:2]) & ~echo)

    @property
    def by_global(self) -> Array:
        return np.asarray(np.abs(self.globals) > self.cuts[:, 2:])

    @property
    def regions(self) -> Array:
        return np.asarray(self.by_z | self.by_focal)

    @property
    def distinct_globals(self) -> Array:
        """Where all measures are of one kind, the overall score only repeats that kind's."""
        distinct = np.isfinite(self.globals)
        distinct[:, 0] &= ~np.isclose(self.globals[:, :1], self.globals[:, 1:]).any(axis=1)
        return np.asarray(distinct)

    @property
    def found(self) -> Array:
        """For each row, whether it has any finding."""
        return np.asarray(self.regions.any(axis=1) | self.by_global.any(axis=1))


def assessed(
    submodels: Sequence[Submodel],
    located: Sequence[Cells],
    table: Table | Selection,
    options: Score | Findings | Report,
    workers: Workers,
    rows: Array | None = None,
) -> Assessment:
    """Of the measures in `located`. Focal scores draw on all that the table has."""
    asked = names_in_model(located)
    if options.measures and any(each.joint for each in submodels):
        # A fault in a measure that nobody asked about must not stop the run.
        with muted(), suppress(InputError):
            located = cells_of(submodels, table, options)
    if rows is not None:
        located = [cells.take(rows) for cells in located]
    return assess(submodels, located, asked, workers)


@np.errstate(all="ignore")
def assess(
    submodels: Sequence[Submodel],
    located: Sequence[Cells],
    asked: Collection[str] | None = None,
    workers: Workers | None = None,
) -> Assessment:
    """`asked` are names in the model. Focal scores draw on all of `located` whatever is asked."""
    own = pd.Index(names_in_model(located))
    z = np.hstack([ZRange(*z_range(cells, workers)).inner() for cells in located])
    wanted = own.isin(own if asked is None else asked)
    weights = np.zeros((1 + len(KINDS), len(own)))
    # An unknown name's direction is unknown, and that of a tied one more so.
    directed = wanted & np.hstack([[c.submodel.bounds is None] * len(c.measures) for c in located])
    weights[:, directed] = tissue_weights(list(own[directed])) if directed.any() else 0
    focal, unknown = np.full(z.shape, np.nan), _unknown_shares(located)
    # Each part's sum of z has an SD. How the parts go together is not known, so those add up.
    sums, sds, loose = (
        np.nan_to_num(z) @ weights.T,
        np.zeros((len(z), len(weights))),
        np.ones(len(own), bool),
    )
    overall, joints = [], []
    for joint in filter(None, (each.joint for each in submodels)):
        places = own.get_indexer(joint.measures)
        if (there := places >= 0).any():
            columns = places[there]
            found = _within(
                joint, there, z[:, columns], weights[:, columns], wanted[columns], unknown
            )
            focal[:, columns], loose[columns] = found[0], False
            sds += found[1]
            overall.append(found[2])
            joints.append(joint)
    sds += ~np.isnan(z[:, loose]) @ np.abs(weights[:, loose].T)
    z, focal = z[:, wanted], focal[:, wanted]
    names = np.array(names_in_table(located))[wanted].tolist()
    centile = _most_unusual(np.array(overall)) if overall else np.full(len(z), np.nan)
    return Assessment(
        names,
        z,
        focal,
        sums / sds,
        centile,
        _cuts(joints, z, focal, weights, bool(loose[wanted].mean() > 0.5)),
    )


def _unknown_shares(located: Sequence[Cells]) -> Array:
    """For each row, the share of z's variance that is its scanner's own unknown shift.

    What a few controls leave unknown is mostly their own mean, which goes as one person does.
    """
    cells = max(located, key=lambda each: len(each.measures))
    shares = np.zeros(len(cells.dataset))
    rows = np.flatnonzero(cells.adjusted_as("adapted", "population"))
    if len(rows):
        new = cells.take(rows)
        error = np.where(new.covered, new.predict().standard_error(np.zeros(())), np.nan)
        variance = np.nan_to_num(column_means(error.T**2))
        shares[rows] = variance / (1 + variance) * np.minimum(variance / SCANNER_VARIANCE, 1)
    return np.round(shares * 25) / 25


def _within(
    joint: Joint, there: Array, z: Array, weights: Array, wanted: Array, unknown: Array
) -> tuple[Array, Array, Array]:
    """Focal scores, the SDs of the weighted sums, and overall centiles."""
    known = Factors(joint.loadings[there], joint.unique[there])
    focal, sds, distance = np.empty(z.shape), np.empty((len(z), len(weights))), np.empty(len(z))
    for share in np.unique(unknown).tolist():
        rows = np.flatnonzero(unknown == share)
        factors = with_scanner(known, share, AGREEMENT["focal"])
        focal[rows], distance[rows] = conditional(factors, z[rows])
        if not wanted.all():
            distance[rows] = conditional(factors, np.where(wanted, z[rows], np.nan)).distance
        factors = with_scanner(known, share, AGREEMENT["global"])
        sds[rows] = sum_sds(factors, z[rows], weights) * joint.global_scale
    count = np.count_nonzero(~np.isnan(z[:, wanted]), axis=1)
    # A lone measure has no others to be judged by.
    focal[np.count_nonzero(~np.isnan(z), axis=1) < 2] = np.nan
    return focal / joint.focal_scale[there], sds, joint.overall_centile(distance, count)


def _most_unusual(centiles: Array) -> Array:
    """Of a combined model's parts, allowing for their number."""
    parts = np.count_nonzero(~np.isnan(centiles), axis=0)
    return np.asarray(100 * (np.fmax.reduce(centiles) / 100) ** np.maximum(parts, 1))


def _cuts(joints: Sequence[Joint], z: Array, focal: Array, weights: Array, loose: bool) -> Array:
    counts = [np.count_nonzero(~np.isnan(part), axis=1) for part in (z, focal)]
    # The global score of one measure is its z.
    tried = np.array([counts[0] > 0, counts[1] > 0, (counts[0] > 1) & weights.any()])
    shares = tried * np.array(list(SHARES.values()))[:, None]
    alarms = FALSE_ALARMS * shares / shares.sum(axis=0)
    cuts = normal_cut(alarms, np.array([*counts, np.full(len(z), distinct_sums(weights))]))
    rises = [
        [*(each.rise(k, counts[k]) for k in (0, 1)), each.global_rise + 0 * counts[0]]
        for each in joints
    ]
    if loose or not joints:
        rises.append(
            [RISE_FOR_A_DOUBLING * np.log2(np.maximum(counts[0], 1)), *np.zeros((2, len(z)))]
        )
    return np.asarray((cuts + np.max(rises, axis=0)).T)


def findings_table(assessment: Assessment, located: Sequence[Cells]) -> pd.DataFrame:
    """A scan is not cleared if it has no score at all, or a value too far out to be scored."""
    dataset, names = located[0].dataset, np.array(assessment.names)
    scored = np.count_nonzero(~np.isnan(assessment.z), axis=1)
    regions, overall = assessment.regions, assessment.by_global
    found = pd.Series(assessment.found)
    unreal = np.hstack([cells.status == CODES["implausible"] for cells in located]).any(axis=1)
    decided = found | (scored > 0) & ~unreal
    strength = np.fmax(np.abs(assessment.z), focal_evidence(assessment.z, assessment.focal))
    listed, kinds = np.full((2, len(found)), "", dtype=object), np.array([GLOBAL, *KINDS])
    for row in np.flatnonzero(found):
        some = np.flatnonzero(regions[row])
        listed[0, row] = "; ".join(names[some[np.argsort(-strength[row, some])]])
        listed[1, row] = "; ".join(kinds[overall[row]])
    of_kinds = zip(KINDS, assessment.globals.T[1:], strict=True)
    table = pd.DataFrame(
        {
            "row": dataset.rows,
            "id": dataset.ids,
            "global_z": assessment.globals[:, 0],
            "overall_centile": assessment.overall_centile,
            "finding": found if decided.all() else found.astype("boolean").where(decided),
            "regions": listed[0].tolist(),
            "globals": listed[1].tolist(),
            **{
                f"global_z_{kind}": scores
                for kind, scores in of_kinds
                if not np.isnan(scores).all()
            },
            "scored": scored,
            SITE_ADJUSTMENT: adjustment_names(row_adjustments(located)),
        }
    )
    return with_carried([table], dataset, {})
