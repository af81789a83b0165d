"""Measures that were fitted together. A model, and its file, is one or more of these."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from centile.arrays import Array, all_present
from centile.data.ages import age_unit_of
from centile.data.headers import Headers, meaning
from centile.data.measures import matching
from centile.data.reference import Coding
from centile.distributions.base import Predicts, Strip, Tiled, Tiles
from centile.distributions.bounded import BoundedNorm, Bounds
from centile.distributions.regression import Regression
from centile.errors import InputError, listing
from centile.methods.base import FitStatistics, Stratum
from centile.methods.coverage import AGE_BANDS
from centile.methods.preparation import Preparation
from centile.model.course import Course
from centile.model.credit import Credit
from centile.model.joint import Joint
from centile.model.scanners import usual_spreads
from centile.model.site_ages import SiteAges
from centile.model.site_effects import Adaptation, Offsets, at_new_sites, base_of
from centile.model.site_prior import site_spread
from centile.options import as_list
from centile.parallel import Workers, slices
from centile.terms.groups import Groups
from centile.terms.variables import (
    AGE,
    AVERAGE,
    NEW_SITE,
    POPULATION,
    SEX,
    SITE,
    Covariates,
    Factor,
    Numeric,
    Variables,
    age_of,
    levels_of,
    row_count,
    take,
)
from centile.terms.weights import Weights, whole_counts
from centile.version import __version__


@dataclass(frozen=True)
class Demographics:
    """How many people the reference has in equal bands of age, and in each factor's levels."""

    ages: tuple[int, ...]
    levels: Mapping[str, tuple[int, ...]]

    @classmethod
    def of(cls, covariates: Covariates, variables: Variables, weights: Weights) -> Demographics:
        """A person is shared among the bands of their visits, and counts in all their levels."""
        everyone = all_present(row_count(covariates))
        edges, shares = age_of(variables).edges(AGE_BANDS), weights.shares(everyone)[:, 0] * 1.0
        bands = whole_counts(np.histogram(covariates[AGE], edges, weights=shares)[0])
        sizes = {name: size for name in variables if (size := len(levels_of(variables, name)))}
        counts = {
            n: weights.people_in(Groups(covariates[n], k), everyone) for n, k in sizes.items()
        }
        levels = {name: tuple(map(int, each[:, 0])) for name, each in counts.items()}
        return cls(tuple(bands.tolist()), levels)


class Share(NamedTuple):
    """Rows that one norm covers."""

    stratum: Stratum
    norm: Predicts
    """The stratum's own, or that moved to new sites."""
    rows: Array
    covariates: Covariates
    known: Array | None = None
    """At adapted sites, (measures, sites): which of them had controls."""


@dataclass(frozen=True)
class Submodel:
    measures: tuple[str, ...]
    reference_variables: Variables
    preparation: Preparation
    by: str | None
    strata: tuple[Stratum, ...]
    """A norm for everyone, or one for each level of `by`."""
    averaged: tuple[str, ...]
    """The factors that can be held at AVERAGE."""
    method: str
    people: int
    headers: Mapping[str, str]
    """The column that each covariate, and the ID, came from."""
    coding: Coding
    description: tuple[str, ...]
    """What was fitted, in plain words."""
    demographics: Demographics | None = None
    """An imported model has none."""
    assumed: Mapping[str, int] = field(default_factory=dict)
    """The code of each factor that a table may leave out."""
    adaptation: Adaptation = field(default_factory=Adaptation)
    note: str = ""
    software: str = __version__
    pooled_sites: tuple[str, ...] | None = None
    """The reference's sites, if the model has no term for them. None lets any site pass."""
    site_ages: SiteAges | None = None
    bounds: Bounds | None = None
    """If given, the norms are of latent values."""
    joint: Joint | None = None
    """Of all the measures that were fitted with these, in this submodel or in others."""
    follows: tuple[str, ...] = ()
    """Where a table's measures were split by kind, the one before each."""
    courses: tuple[Course, ...] = ()
    """How healthy people change: in the reference, and at adapted sites."""
    is_fold: bool = False
    """Whether its new sites were only held out from the same cohort."""
    credit: Credit | None = None
    """Of norms that others made, or that come with centile."""
    any_site: bool = False
    """Whether an unknown site is the usual case, and so is scored as the population unasked."""

    def predict(
        self,
        covariates: Covariates,
        measures: Array,
        workers: Workers | None = None,
        label: str = "",
        uncertain: bool = True,
    ) -> Tiled:
        """The distribution of each of these measures, in its own units, for each row.

        Unless `uncertain`, only `fitted_z` and `fitted_quantile` need work, which is much quicker.
        """

        def prepared(tiles: Tiles, people: Covariates, some: Array) -> Iterator[Any]:
            for run, tile in tiles(some):
                if self.preparation.steps:
                    tile = self.preparation.in_units(tile, take(people, run), some)
                yield run, tile

        strips = []
        for _, norm, rows, people, _ in self.split(covariates):
            norm = norm if self.bounds is None else BoundedNorm(norm, self.bounds)
            tiles, size = norm.predict(people, uncertain)
            for columns in slices(len(measures), size):
                strips.append(
                    Strip(rows, columns, partial(prepared, tiles, people, measures[columns]))
                )
        return Tiled((row_count(covariates), len(measures)), strips, workers or Workers(), label)

    def fitted_z(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        """z without the widening."""
        return self.predict(covariates, measures, uncertain=False).fitted_z(y)

    def fitted_quantile(self, covariates: Covariates, measures: Array, z: Array) -> Array:
        """The inverse of `fitted_z`."""
        return self.predict(covariates, measures, uncertain=False).fitted_quantile(z)

    @cached_property
    def variables(self) -> Variables:
        """The reference's, with the adapted sites after its own."""
        if not self.adaptation.sites:
            return self.reference_variables
        typical = int(self.reference_variables[SITE].typical) if self.reference_sites else 0
        sites = Factor(self.reference_sites + self.adaptation.sites, typical)
        return {**self.reference_variables, SITE: sites}

    @property
    def age(self) -> Numeric:
        return age_of(self.variables)

    @property
    def statistics(self) -> list[FitStatistics]:
        """Of each stratum."""
        return [stratum.statistics for stratum in self.strata]

    @property
    def age_label(self) -> str:
        converted = age_unit_of(self.headers[AGE], self.coding.age_unit) != "years"
        return "age in years" if converted else self.headers[AGE]

    @property
    def reference_sites(self) -> tuple[str, ...]:
        return levels_of(self.reference_variables, SITE)

    @property
    def takes_new_sites(self) -> bool:
        """Not if each site has its own curve, or another factor has the place of random sites."""
        groups = [s.norm.structure.group for s in self.strata if isinstance(s.norm, Regression)]
        averaged = SITE in self.averaged or SITE not in self.reference_variables
        return averaged and set(groups) <= {None, SITE}

    def typical_row(self, level: int) -> dict[str, Array]:
        """One made-up person of a stratum."""
        row = {name: np.array([each.typical]) for name, each in self.reference_variables.items()}
        return row | ({self.by: np.array([level])} if self.by else {})

    @cached_property
    def site_spreads(self) -> list[Array]:
        """For each stratum, the prior SDs of a new site's effects."""
        rows, seen = map(self.typical_row, range(len(self.strata))), self.sites_seen()
        norms = (stratum.norm for stratum in self.strata)
        spread = partial(site_spread, self.preparation, usual_spreads(self.measures), self.is_fold)
        return list(map(spread, norms, rows, seen, strict=True))

    def sites_seen(self) -> list[Array]:
        """For each stratum, (measures, sites): where each measure had values."""
        coverages = (each.coverage for each in self.statistics)
        return [each.levels_seen(self.reference_variables, SITE) for each in coverages]

    @cached_property
    def sizes(self) -> Array:
        """How many people had each measure."""
        sizes = np.sum([each.n + each.in_people(each.left_out) for each in self.statistics], axis=0)
        return np.asarray(np.minimum(sizes, self.people or sizes))

    def age_spans(self) -> Array:
        """(measures, 2): the youngest and the oldest age at which each measure is scored."""
        spans = np.array(
            [
                each.statistics.coverage.age_span(self.reference_variables, each.own_curves)
                for each in self.strata
            ]
        )
        return np.column_stack([spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)])

    def age_counts(self, measure: int) -> Array:
        """The people behind a measure, in equal bands of age. An imported model has no bands."""
        counts = np.sum([each.statistics.coverage.ages[measure] for each in self.strata], axis=0)
        return counts if counts.size or not self.demographics else np.array(self.demographics.ages)

    def with_fields(self, **changes: Any) -> Submodel:
        """For changes that leave the reference's fit as it is, and so its spread of sites."""
        changed = replace(self, **changes)
        vars(changed)["site_spreads"] = self.site_spreads
        return changed

    def with_note(self, note: str | None) -> Submodel:
        return self if note is None else replace(self, note=note)

    def prior_offsets(self, level: int, sites: int) -> Offsets:
        return Offsets.prior(base_of(self.strata[level].norm), self.site_spreads[level], sites)

    @cached_property
    def usable(self) -> Array:
        """Whether each measure is fitted in any stratum."""
        return np.any([stratum.statistics.status == "ok" for stratum in self.strata], axis=0)

    @cached_property
    def typical(self) -> Array:
        return self._of_largest_stratum("typical")

    @cached_property
    @np.errstate(all="ignore")
    def floors(self) -> Array:
        """As in FitStatistics. A model that has none gets those of normal distributions."""
        if (floors := self._of_largest_stratum("floor")).size:
            return floors
        centre, spread = self.typical.T
        return np.where(centre > spread, np.maximum(1 - 2 * spread / centre, 0), -1)

    def _of_largest_stratum(self, name: str) -> Array:
        sizes = np.array([stratum.statistics.n for stratum in self.strata])
        values = np.array([getattr(stratum.statistics, name) for stratum in self.strata])
        return values[sizes.argmax(axis=0), range(sizes.shape[1])]

    def split(self, covariates: Covariates) -> Iterator[Share]:
        everyone, first_new = np.arange(row_count(covariates)), len(self.reference_sites)
        site = covariates.get(SITE, np.full(len(everyone), AVERAGE))
        adapted, unknown = site >= first_new, site == POPULATION
        for level, stratum in enumerate(self.strata):
            inside = covariates[self.by] == level if self.by else everyone >= 0
            if len(rows := everyone[inside & ~adapted & ~unknown]):
                yield Share(stratum, stratum.norm, rows, take(covariates, rows))
            for kind in (adapted, unknown):
                if not len(rows := everyone[inside & kind]):
                    continue
                found = self.adaptation.offsets
                offsets = found[level] if kind is adapted else self.prior_offsets(level, 1)
                new_sites = np.maximum(site[rows] - first_new, 0)
                codes = {SITE: np.full(len(rows), AVERAGE), NEW_SITE: new_sites}
                moved = at_new_sites(stratum.norm, offsets)
                yield Share(stratum, moved, rows, take(covariates, rows) | codes, offsets.known)

    def prepared(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        """The values that the norm describes. A new site's effects are still in them."""
        prepared = np.empty(y.shape)
        for *_, rows, people, _ in self.split(covariates):
            prepared[rows] = self.preparation.applied(people, measures, y[rows])
        return prepared

    @cached_property
    def statuses(self) -> Array:
        """Each measure's is that of the first level of `by` to fail."""
        return first_failure([stratum.statistics.status for stratum in self.strata])


def measure_order(submodels: Sequence[Submodel]) -> list[str]:
    """As in the tables that they were fitted on."""
    measures = dict.fromkeys(name for each in submodels for name in each.measures)
    links = (link for each in submodels for link in zip(each.follows, each.measures, strict=False))
    after = {before: name for before, name in links if before in measures}
    names, later = [], set(after.values())
    for name in (name for name in measures if name not in later):
        names.append(name)
        while name := after.pop(name, ""):
            names.append(name)
    return names


def credits_of(submodels: Iterable[Submodel]) -> list[Credit]:
    return list(dict.fromkeys(each.credit for each in submodels if each.credit))


def first_failure(fits: Sequence[Array]) -> Array:
    """For each measure, over several fits. It is ok only if all are."""
    status = np.array(fits)
    return status[(status != "ok").argmax(axis=0), range(status.shape[1])]


def select(
    submodels: Sequence[Submodel], patterns: Sequence[str] | str | None
) -> list[tuple[Submodel, Array]]:
    """The submodels with measures that names or glob patterns pick, and their positions there."""
    if patterns is None:
        return [(submodel, np.arange(len(submodel.measures))) for submodel in submodels]
    headers = Headers(name for submodel in submodels for name in submodel.measures)
    names: dict[str, None] = {}
    for pattern in as_list(patterns):
        if not (found := matching(pattern, headers)):
            raise InputError(
                f"The model has no measure '{pattern}'. It has {listing(headers.names)}."
            )
        names |= dict.fromkeys(found)
    chosen = []
    for submodel in submodels:
        position = {name: k for k, name in enumerate(submodel.measures)}
        if some := [position[name] for name in names if name in position]:
            chosen.append((submodel, np.array(some)))
    return chosen


def combined(submodels: Sequence[Submodel]) -> list[Submodel]:
    """Checked to be fit for one model."""
    owners: dict[object, int] = {}
    named = ((k, name) for k, submodel in enumerate(submodels) for name in submodel.measures)
    if twice := [name for k, name in named if owners.setdefault(meaning(name), k) != k]:
        raise InputError(
            f"More than one of the models has {listing(twice)}. Each may be in only one of them."
        )
    declared = {code for submodel in submodels for code in submodel.coding.sex_codes}
    for submodel in submodels:
        numeric = set(filter(str.isdecimal, levels_of(submodel.variables, SEX)))
        if bare := (declared & numeric) - {*submodel.coding.sex_codes}:
            raise InputError(
                f"Only some of the models say what the sex code {min(bare)} means. Say what it "
                f"means in that of {listing(submodel.measures, 2)}, with --sex-codes."
            )
    codes = Counter(
        code for code, _ in {pair for p in submodels for pair in p.coding.sex_codes.items()}
    )
    disputed = [code for code, meanings in codes.items() if meanings > 1]
    return [replace(submodel, coding=submodel.coding.disputing(disputed)) for submodel in submodels]
