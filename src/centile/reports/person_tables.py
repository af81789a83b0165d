"""A person's readings as tables, with left beside right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from centile.data.plain_names import DESTRIEUX, GROUPS, group_of, structure_name
from centile.data.regions import region
from centile.data.sides import INDEX, derivation, side_pairs
from centile.reports.readings import Reading

MAIN = """
    Hippocampus Whole_hippocampus Lateral-Ventricle Thalamus Whole_thalamus 1-THALAMUS
    MeanThickness TotalGray CerebralWhiteMatter Amygdala Caudate Putamen entorhinal
    2-AV 12-MD-Pf 8-Pul 6-VLP 11-CM AV MDm PuM VLp CM Pallidum Cerebellum-Cortex Brain-Stem
    G_oc-temp_med-Parahip superiorfrontal G_front_sup precuneus G_precuneus middletemporal
    G_temporal_middle precentral G_precentral insula G_insular_short lateraloccipital
    G_occipital_middle posteriorcingulate G_and_S_cingul-Ant inferiorparietal G_pariet_inf-Angular
""".split()
"""The structures for the first page, by priority. No one's scores change the choice."""
FEWEST_MAIN = 5
"""With fewer of those, others fill the room."""
LEFT, RIGHT, SINGLE = "left", "right", "single"


@dataclass
class Row:
    name: str
    group: str
    kind: str
    """Of a region of the cortex, which is measured in several ways."""
    priority: tuple[int, bool]
    paired: bool
    readings: dict[str, Reading] = field(default_factory=dict)
    """By side, with any asymmetry under INDEX."""

    @property
    def sides(self) -> list[Reading | None]:
        return [self.readings.get(side) for side in ((LEFT, RIGHT) if self.paired else (SINGLE,))]

    @property
    def asymmetry(self) -> Reading | None:
        return self.readings.get(INDEX)

    @property
    def unit(self) -> str:
        units = {each.unit for each in self.sides if each}
        return units.pop() if len(units) == 1 else ""

    @property
    def marked(self) -> bool:
        return any(each.grade.sign or each.changed for each in self.readings.values())


class Table(NamedTuple):
    paired: bool
    asymmetry: bool
    groups: list[tuple[str, list[Row]]]


@lru_cache(maxsize=4)
def _places(measures: tuple[str, ...]) -> list[tuple[object, str, str]]:
    """Each measure's row, its place in that, and the measure that names the row."""
    sides: dict[str, tuple[str, str]] = {}
    for pair in side_pairs(name for name in measures if not derivation(name) and not region(name)):
        sides |= {pair.left: (pair.name, LEFT), pair.right: (pair.name, RIGHT)}
    stems, taken = {stem for stem, _ in sides.values()}, set()
    places: list[tuple[object, str, str]] = []
    for name in measures:
        how, stem = derivation(name) or (None, "")
        known = region(f"Left-{stem}" if how == INDEX else name)
        place: tuple[object, str, str] = (name,), SINGLE, name
        if known and known.side:
            place = known._replace(side=None), how or known.side, name
        elif name in sides:
            place = *sides[name], sides[name][0]
        elif how == INDEX and stem in stems:
            place = stem, INDEX, stem
        # Two columns may spell one region.
        places.append(((name,), *place[1:]) if place[:2] in taken else place)
        taken.add(place[:2])
    return places


def rows_of(readings: Sequence[Reading]) -> list[Row]:
    """Those with a score, by group and kind, and then in the table's order."""
    rows: dict[object, Row] = {}
    places = _places(tuple(each.measure for each in readings))
    for reading, (key, side, named) in zip(readings, places, strict=True):
        if key not in rows:
            derived = derivation(named)
            known = region(f"Left-{derived[1]}" if derived else named)
            name, group = structure_name(named), group_of(named)
            name = name if DESTRIEUX in reading.name else name.removesuffix(DESTRIEUX)
            if derived and side == SINGLE:
                name += ", asymmetry" if reading.is_asymmetry else ", left + right"
            kind = str(known.kind) if known and reading.name.count(f", {known.kind}") else ""
            main = known and not derived and known.structure in MAIN and kind != "area"
            rank = MAIN.index(known.structure) if known and main else len(MAIN)
            rows[key] = Row(name, group, kind, (rank, kind == "volume"), side != SINGLE)
        rows[key].readings[side] = reading
    shown = (row for row in rows.values() if any(each.scored for each in row.readings.values()))
    return sorted(shown, key=lambda row: (GROUPS.index(row.group), row.kind))


def main_rows(rows: Sequence[Row], most: int) -> list[Row]:
    """One kind of measure for each structure, unless there is room for all."""
    if len(rows) <= most:
        return list(rows)
    firsts: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row.priority):
        firsts.setdefault(row.name, row)
    listed = sum(row.priority[0] < len(MAIN) for row in firsts.values())
    chosen = list(firsts.values())[: min(most, listed) if listed >= FEWEST_MAIN else most]
    return sorted(chosen, key=lambda row: GROUPS.index(row.group))


def tables_of(rows: Iterable[Row], grouped: bool) -> list[Table]:
    """One of the pairs, and one of the rest."""
    tables, rows = [], list(rows)
    for paired in (True, False):
        if some := [row for row in rows if row.paired == paired]:
            runs = groupby(some, lambda row: _heading(row) if grouped else "")
            groups = [(heading, list(run)) for heading, run in runs]
            tables.append(Table(paired, any(row.asymmetry for row in some), groups))
    return tables


def _heading(row: Row) -> str:
    return ", ".join(filter(None, [row.group, row.kind]))
