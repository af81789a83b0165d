"""Which rows of a table are scans of the same person, and at which visit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import Labels, identifiers, labels, positions_in
from centile.data.ids import ScanIds
from centile.errors import InputError, listing
from centile.messages import how
from centile.notes import warn

MAX_RESCANS = 0.25
MAX_SLIPS = 0.15
"""The share of repeat rows whose sex may differ by mistake. Between strangers it is a half."""
_BASELINE = re.compile(r"(ses.?)?(bl|sc|base.*|screen.*|pre\D*|before|first|init.*)", re.IGNORECASE)
_DAYS = {"d": 1, "w": 7, "m": 30.44, "y": 365.25}
_UNIT = r"d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?"
_SPAN = re.compile(
    rf"(ses.?)?(?P<before>{_UNIT})?[ _-]?(?P<n>\d+\.?\d*)[ _-]?(?(before)|(?P<after>{_UNIT}))"
)
_ISO_DATE = re.compile(r"\d{4}\D\d\d\D\d\d")


class SharedIds(InputError):
    """The IDs are plainly not one for each person."""


@dataclass(frozen=True)
class Subjects:
    """Of every row of a table. Scoring needs only the IDs, so the rest waits until it is used."""

    typed: pd.Series | None
    """The ID column."""
    other_ids: Sequence[pd.Series]
    visit_column: pd.Series | None
    sex: Labels | None
    site: Labels | None
    files: Labels
    judged: Array
    """Only these rows can show that the IDs are unfit."""

    @cached_property
    def ids(self) -> pd.Index:
        """As typed. Row positions stand in when there is no ID column."""
        if self.typed is None:
            return pd.Index(np.arange(len(self.files.codes))).astype(str)
        return pd.Index(identifiers(self.typed))

    @cached_property
    def _parsed(self) -> ScanIds:
        return ScanIds(self.ids.to_series(), self.files.codes)

    @cached_property
    def visits(self) -> Labels:
        """From a visit column, or from IDs such as sub-01_ses-2, or from such names of files."""
        if self.visit_column is not None:
            return labels(self.visit_column)
        in_ids = labels(self._parsed.visit)
        if in_ids.names or len(self.files.names) < 2:
            return in_ids
        of_files = ScanIds(pd.Series(self.files.names), np.zeros(len(self.files.names))).visit
        by_file = of_files.ne("").all() and of_files.nunique() > 1
        return labels(of_files).take(self.files.codes) if by_file else in_ids

    @cached_property
    def names(self) -> pd.Index:
        """The IDs; or, where those name scans, what they or another column say of the person."""
        if (other := self._person_column()) is not None:
            return other
        return pd.Index(self._parsed.person)

    @property
    def one_row_each(self) -> bool:
        return self.typed is None or bool(self.names.is_unique)

    @cached_property
    def runs(self) -> Array:
        """Whether each ID names one of a visit's several scans."""
        return self._parsed.run.str.startswith("_").to_numpy()

    def _person_column(self) -> pd.Index | None:
        """Another column of IDs, in which each has several scans, nearly all at other visits."""
        for column in self.other_ids if self.other_ids and self.visits.names[1:] else []:
            other = pd.Index(identifiers(column))
            other = other.where(other != "", self.ids)
            sites = [self.site.codes] if self.site else []
            scans = pd.MultiIndex.from_arrays([other, self.visits.codes, *sites]).nunique()
            if other.nunique() < self.ids.nunique() < scans * (1 + MAX_RESCANS):
                return other
        return None

    @cached_property
    def person(self) -> Array:
        """A number for each row's person, in the order of their names."""
        return self.split_by(0, self.judged)

    @property
    def trusted(self) -> bool:
        """Whether the IDs tell people apart. Scores need no more than that they name rows."""
        try:
            return self.person is not None
        except SharedIds:
            return False

    def split_by(self, within: Array | int, judged: Array) -> Array:
        """As `person`, where rows that differ in `within` are different people too.

        Sites often number their people from 1, so one ID at two sites is two people, unless it is
        at a different visit at each. So is one ID with two sexes.
        """
        if self.typed is None:
            return np.arange(len(self.ids))
        names = self.names
        codes = pd.factorize(names, sort=True)[0]
        codes = _split(np.where(names == "", len(codes) + np.arange(len(codes)), codes), within)
        if names.is_unique:
            return codes
        if self.site is not None:
            sites, order = self.site.codes, visit_order(self.visits)
            # Labels such as BL and baseline, or 1 and 01, are one visit.
            visit = np.where(np.isfinite(order), order, -2 - self.visits.codes)
            # So are the first labels of two studies, whatever they call them.
            files = self.files.codes
            earliest = pd.Series(order).groupby(files).transform("min")
            several = pd.Series(visit).groupby(files).transform("nunique") > 1
            first = (order == earliest) & np.isfinite(order) & several
            places = pd.DataFrame({"id": codes, "visit": np.where(first, -1, visit), "site": sites})
            shared = places.groupby(["id", "visit"])["site"].transform("nunique") > 1
            apart = np.isin(codes, codes[shared | (self.visits.codes < 0)])
            travelled = places.groupby("id")["site"].transform("nunique") > 1
            # Where most such IDs are plainly two people, the sites number their people alike.
            alike = travelled.sum() >= 20 and apart[travelled].mean() > 0.5
            codes = _split(codes, sites * (apart | alike))
        judged = judged[self._sexes[judged] >= 0]
        counts = np.bincount(2 * codes[judged] + self._sexes[judged], minlength=2 * len(codes))
        fewer, seen = (extreme(counts.reshape(-1, 2), axis=1) for extreme in (np.min, np.any))
        if not (both := fewer[codes] > 0).any():
            return codes
        fault = f"These IDs have rows of both sexes: {listing(names[both].unique())}."
        if fewer.sum() > max(2, MAX_SLIPS * (len(judged) - seen.sum())):
            raise SharedIds(
                f"{fault} So different people seem to share an ID. "
                + how(
                    "Give each their own, name "
                    "another column with --id, or take every row as a person with --id none.",
                    "id",
                )
            )
        warn("subjects", f"{fault} Each is taken as two people.")
        return _split(codes, self._sexes * both)

    @cached_property
    def _sexes(self) -> Array:
        if self.sex is None:
            return np.full(len(self.ids), -1)
        return (self.sex if len(self.sex.names) == 2 else positions_in(["F", "M"], self.sex)).codes


def _split(codes: Array, parts: Array | int) -> Array:
    part = np.asarray(parts) - np.min(parts, initial=0)
    return np.unique(codes * (np.max(part, initial=0) + 1) + part, return_inverse=True)[1]


def visit_order(visits: Labels) -> Array:
    """A baseline comes first. The rest go by their labels, or else by the file's order."""
    codes, names = visits
    later = [name.casefold() for name in names if not _BASELINE.fullmatch(name)]
    places = dict(zip(later, _places(later), strict=True))
    return np.array([*(places.get(name.casefold(), -1) for name in names), np.inf])[codes]


def _places(names: list[str]) -> list[float]:
    """From times such as 6m and 1y, dates that start with the year, or labels with one number."""
    spans = [_SPAN.fullmatch(name) for name in names]
    if all(spans):
        return [float(s["n"]) * _DAYS[(s["before"] or s["after"])[0]] for s in spans if s]
    if all(_ISO_DATE.match(name) for name in names):
        return [*np.argsort(np.argsort(names))]
    numbers = [re.findall(r"\d+\.?\d*", name) for name in names]
    return [float(found[0]) if len(found) == 1 else np.inf for found in numbers]


def years_in_labels(visits: Labels) -> Array | None:
    """The time since baseline, if all later visits have labels such as m24 or 2y."""
    later = [name.casefold() for name in visits.names if not _BASELINE.fullmatch(name)]
    if not later or not all(map(_SPAN.fullmatch, later)):
        return None
    days = visit_order(visits)
    return np.where(np.isfinite(days), np.maximum(days, 0), np.nan) / _DAYS["y"]
