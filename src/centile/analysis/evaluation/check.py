"""A look at a table before any model is trusted with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from sklearn.manifold import TSNE

from centile.analysis.evaluation.duplicates import likely_duplicates, standardised
from centile.arrays import Array
from centile.data.cells import labels
from centile.data.checks import reference_faults
from centile.data.dataset import Dataset, make_dataset
from centile.data.measures import select_measures
from centile.data.regions import ICV, STIV, region
from centile.data.roles import role_lines
from centile.data.selection import Selection, role_columns
from centile.data.ties import Seen
from centile.errors import InputError, counted, listing, with_counts
from centile.methods.without_lumps import SIDES
from centile.model.fitting import LUMP_LINE, all_left_out, fit_plans
from centile.model.planning import plan_on
from centile.model.summary import failure_notes
from centile.model.ties import find_ties, needs_auto, with_ties
from centile.notes import muted
from centile.options import ModelSpec
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE

AGE_STRETCHES = 20
MIN_IN_A_STRETCH = 20
MAX_MAPPED, MIN_MAPPED = 2_000, 10
SHOWN = 8


@dataclass(frozen=True, repr=False)
class Check:
    """Print it for the findings. Each table has all of what the text shows the start of."""

    text: str
    sites: pd.DataFrame
    missing: pd.DataFrame
    suspects: pd.DataFrame
    duplicates: pd.DataFrame
    thin_ages: pd.DataFrame
    people: pd.DataFrame
    faults: Sequence[str]
    """The sentences of the text that say what looks wrong."""
    measures: Sequence[str]
    _values: Array

    def __repr__(self) -> str:
        return self.text

    def site_map(self) -> tuple[Array, pd.Series] | None:
        """A t-SNE map of the measures, and each point's site, where the data allow."""
        rows = np.flatnonzero(np.isfinite(self._values).mean(axis=1) > 0.5)
        rows = np.random.default_rng(0).permutation(rows)[:MAX_MAPPED]
        z = standardised(self._values[rows])
        if len(z) < MIN_MAPPED or z.shape[1] < 3:
            return None
        points = TSNE(perplexity=min(30, len(z) // 4), max_iter=500, random_state=0).fit_transform(
            z
        )
        return points, self.people[SITE].iloc[rows]


def check_table(selection: Selection, measures: Sequence[str] | str | None) -> Check:
    table, roles = selection.table, dict(selection.roles)
    lines = [f"{counted(len(table), 'row')} and {counted(len(table.names), 'column')}.", ""]
    lines += role_lines(table, roles)
    sizes = table.by_meaning.get(ICV) or table.by_meaning.get(STIV, ["no column"])
    lines.append(f"ICV: {listing(sizes)}")
    if selection.diagnosis and (groups := labels(table[selection.diagnosis])).names:
        lines.append(
            f"Diagnosis: {selection.diagnosis}, {with_counts(groups.names, groups.counts())}"
        )
    columns, passed_over = select_measures(table, measures, {*selection.taken, *roles.values()})
    lines.append(f"Measures: {_kinds(columns)}")
    lines += [f"Left out, as {why}: {listing(names)}" for why, names in passed_over.items()]
    for name in [name for name in columns if name in table.origin.conflicts]:
        lines.append(f"Unusable: '{name}'. {table.origin.conflicts[name][0]}")
        columns.remove(name)

    dataset = make_dataset(replace(selection, roles=roles), columns, announce=False)
    factors = {SEX: dataset.sex, SITE: dataset.site}
    named = {
        r: cells.text("missing") if cells and r in roles else "all" for r, cells in factors.items()
    }
    people, values = pd.DataFrame(named | {AGE: dataset.ages}), dataset.block()
    gaps = {name: int(n) for name, n in zip(columns, np.isnan(values).sum(axis=0), strict=True)}
    absent = people.isna() | (people == "missing")
    gaps = {roles[role]: int(absent[role].sum()) for role in people if role in roles} | gaps
    missing = pd.DataFrame([gap for gap in gaps.items() if gap[1]], columns=["column", "missing"])
    missing = missing.sort_values("missing", ascending=False, kind="stable", ignore_index=True)
    ties = find_ties(dataset, None)
    lines += [f"{name}: {seen.in_words()}." for name, seen in list(ties.items())[:SHOWN]]
    lines += [f"... and {len(ties) - SHOWN:,} more with ties or bounds"] * (len(ties) > SHOWN)
    suspects, notes = _suspects(dataset, ties)
    # Where many share a value, strangers match by chance.
    shared = {name for name, seen in ties.items() if needs_auto(seen)}
    duplicates = likely_duplicates(values, columns, shared)
    for prefix in ("", "other_"):
        rows = duplicates[f"{prefix}row"].to_numpy(dtype=np.intp)
        duplicates[f"{prefix}row"] = dataset.rows[rows]
        duplicates[f"{prefix}id"] = dataset.ids[rows]
    person = pd.Series(dataset.person if dataset.subjects.trusted else range(len(dataset)))
    sites, thin = (
        _sites(people, person),
        _thin_ages(people[AGE][~person.duplicated()].dropna().to_numpy()),
    )

    scans = f" ({len(person):,} scans)" * bool(person.duplicated().any())
    title = f"People by site, sex and age: {counted(person.nunique(), 'person', 'people')}{scans}"
    lines += ["", title, sites.round(1).to_string(index=False), ""]
    faults = [
        *(reference_faults(dataset) if AGE in roles and dataset.subjects.trusted else []),
        *notes,
        *_repeats(dataset),
    ]
    lines += faults
    sparse = f"Thin ages, with under {MIN_IN_A_STRETCH} people in each twentieth of the range"
    for title, found in [
        ("Columns with missing cells", missing),
        ("Suspect values, over 5 SD from what age, sex and site predict", suspects),
        ("Likely duplicate scans", duplicates),
        (sparse, thin),
    ]:
        lines += ["", f"{title}: {len(found) or 'none'}"]
        lines += [found.head(SHOWN).to_string(index=False)] if len(found) else []
        lines += [f"... and {len(found) - SHOWN:,} more"] if len(found) > SHOWN else []
    text = "\n".join(lines).replace("\n\n\n", "\n\n")
    return Check(text, sites, missing, suspects, duplicates, thin, people, faults, columns, values)


def _kinds(columns: Sequence[str]) -> str:
    known = pd.Series(
        [f"{r.atlas} {r.kind or 'region'}" if (r := region(c)) else "other" for c in columns]
    )
    parts = listing((f"{n:,} {kind}" for kind, n in known.value_counts().items()), 12)
    return f"{len(columns):,} ({parts})" if columns else "none"


def _sites(scans: pd.DataFrame, person: pd.Series) -> pd.DataFrame:
    people = scans[~scans[[SITE]].assign(person=person).duplicated()]
    ages = scans.groupby(SITE)[AGE].agg(scans="size", youngest="min", median="median", oldest="max")
    ages.insert(0, "people", people.groupby(SITE).size())
    sexes = pd.crosstab(people[SITE], people[SEX]).add_prefix("sex_")
    sites = pd.concat([ages, sexes.drop(columns="sex_all", errors="ignore")], axis=1)
    return sites.dropna(axis=1, how="all").reset_index()


def _suspects(dataset: Dataset, ties: Mapping[str, Seen]) -> tuple[pd.DataFrame, list[str]]:
    """The default model's gross errors. Without ages, everyone is taken to be the same age."""
    if not dataset.measures:
        return all_left_out([]), []
    if np.isnan(dataset.ages).all():
        roles = {**dataset.roles, AGE: AGE}
        covariates = {**dataset.covariates, role_columns(roles)[AGE]: np.zeros(len(dataset))}
        dataset = replace(dataset, roles=roles, covariates=covariates)
    try:
        with muted():
            plan = plan_on(dataset, ModelSpec(), each_person_once=False)
            submodels, left_out = fit_plans(dataset, with_ties([plan], ties), Workers(None))
    except InputError as error:
        return all_left_out([]), ["Values were not screened. " + error.message]
    cells = all_left_out(left_out)
    lumps = [line for each in submodels for line in each.description if line.startswith(LUMP_LINE)]
    failures = [note for each in submodels for note in failure_notes(each)]
    return cells[~cells["reason"].isin(SIDES)], [*failures, *lumps]


def _repeats(dataset: Dataset) -> list[str]:
    ids = dataset.ids
    repeated = ids[pd.MultiIndex.from_arrays([ids, dataset.visit.codes]).duplicated() & (ids != "")]
    repeated = repeated.unique()
    return [f"IDs that repeat ({len(repeated):,}): {listing(repeated)}"] if len(repeated) else []


def _thin_ages(ages: Array) -> pd.DataFrame:
    """Runs of twentieths of the age range that each hold few people."""
    stretches = []
    if len(ages) and np.ptp(ages):
        counts, edges = np.histogram(ages, AGE_STRETCHES)
        changes = np.flatnonzero(np.diff(counts < MIN_IN_A_STRETCH, prepend=False, append=False))
        stretches = [
            (round(edges[start], 1), round(edges[end], 1), counts[start:end].sum())
            for start, end in changes.reshape(-1, 2)
        ]
    return pd.DataFrame(stretches, columns=["from_age", "to_age", "people"])
