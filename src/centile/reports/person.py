"""One person's page. It holds nothing of anyone else."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from centile.analysis.findings import Assessment
from centile.analysis.ties import chances
from centile.analysis.yearly import trends
from centile.arrays import Array
from centile.data.regions import is_global
from centile.errors import counted
from centile.methods.screening import STATUS_MEANINGS
from centile.model.beyond import Cause, beyond_by_cause
from centile.model.cells import Cells, names_in_table
from centile.model.joint import FALSE_ALARMS, KINDS, normal_cut
from centile.model.scoring import score, threshold_z
from centile.options import Threshold
from centile.reports.brains import Brain, brains
from centile.reports.drawings import NO_VALUE, draw_brains, draw_sketch
from centile.reports.page import MAX_ROWS, Document, Drawing
from centile.reports.person_facts import facts_of
from centile.reports.person_tables import MAIN, Row, Table, main_rows, rows_of, tables_of
from centile.reports.readings import ADJECTIVES, GRADES, Reading, centile_text, readings_of, signed
from centile.reports.sketch import Sketch, sketches
from centile.terms.variables import AGE

YEARS_EACH_WAY = 15
FIRST_FINDINGS, FIRST_MAPS, MAIN_ROWS, CHARTS, MOST_CHARTS = 5, 4, 11, 8, 16
"""As many as the first sheet of A4 has room for, and then the charts."""
MAP_ROWS = 12
"""The rows that would fit in the place of the maps."""
UNCOMMON = 95
STRIKING = 3.09
"""The z of centile 99.9. A main structure beyond it is pointed out, though it be no finding."""
FIRST_MAIN = 12
"""So many of the main structures are missed if they are blank."""
ROOMY_ROWS = 100
"""A longer table is printed in two columns."""
NO_SCORE = {
    "missing": "the value, or something that its norm depends on, is missing",
    "out_of_range": "the norms have too few people like this, in age or another respect",
    "implausible": "the value or the head size cannot be real, or would fit only in another unit",
    "out_of_support": "the value is outside the range that the norms can describe",
    "new_site": "the norms have no controls from this site",
    "new_sex": "the norms have nobody of this sex",
    "new_level": "the norms have nobody in this category",
} | {status: f"the measure has no norm, as {why}" for status, why in STATUS_MEANINGS.items()}
UNCOVERED = ("out_of_range", "new_site", "new_sex", "new_level")
TOGETHER = {"thickness": "Cortical thickness", "area": "Cortical area", "volume": "Tissue volume"}


class Global(NamedTuple):
    name: str
    words: str
    z: float
    found: bool

    @property
    def centile(self) -> str:
        return centile_text(100 * ndtr(self.z))


class Followed(NamedTuple):
    years: float
    judged: int
    """The number of measures whose healthy change the model knows."""
    unjudged: int


class PersonPage(Document):
    """What person.html shows. `rows` are the person's visits in order, and all are assessed."""

    NAME = "person"
    grades, first_maps = GRADES, FIRST_MAPS

    def __init__(
        self, located: Sequence[Cells], rows: Array, assessment: Assessment, threshold: Threshold
    ) -> None:
        self.id = str(located[0].dataset.names[rows[-1]])
        super().__init__(f"Brain measures of {self.id}")
        self.parts = [cells.take(rows) for cells in located]
        self.before, self.assessment, self.threshold = assessment[:-1], assessment[-1:], threshold
        self.visits = [score(cells, threshold) for cells in self.parts]
        self.readings = readings_of(self.parts, self.visits, self.assessment, threshold)
        self.limits, self.facts = self.readings[0].limits, facts_of(self.parts, self.readings)
        self.overall = centile_text(self.assessment.overall_centile[0])
        self.scored = sorted(
            (each for each in self.readings if each.scored), key=lambda each: -each.distance
        )
        # An index or a sum repeats its two sides, so it is not counted with them.
        self.counted = [each for each in self.scored if not each.derived] or self.scored
        self.found = sorted((each for each in self.scored if each.found), key=_strength)
        self.rows = rows_of(self.readings)
        self.changed = [each for each in self.scored if each.changed]
        self.changed.sort(key=lambda each: -abs(each.change.slope_z) if each.change else 0)

    def drawings(self) -> Iterator[Drawing]:
        key = [(grade.colour, grade.words) for grade in GRADES.values()]
        key.append((NO_VALUE, "no score"))
        for brain in self.maps:
            yield brain.title, partial(draw_brains, [brain], self.fills, key)
        for each, sketch in self.charts if self.scored else ():
            title = f"{each.name}, in {each.unit}" if each.unit else each.name
            yield each.name, partial(draw_sketch, sketch, title, each.dot)

    @property
    def headline(self) -> str:
        asymmetries = sum(each.is_asymmetry for each in self.found)
        count = len(self.found) - asymmetries + sum(each.found for each in self.globals)
        parts = [counted(count, "finding")] * bool(count)
        parts += [counted(asymmetries, "unusual asymmetry", "unusual asymmetries")] * bool(
            asymmetries
        )
        if self.changed or self.drifts:
            return f"{', and '.join(parts) or 'No findings at this visit'}; unusual change"
        if parts:
            return ", and ".join(parts)
        if self.only_derived:
            return "The measures themselves could not be scored"
        if self.striking or self.fast or self.many:
            return "No findings, but some values stand out"
        if self.unreal or self.lacking or self.uncovered:
            return "No findings in the measures that could be scored"
        if self.earlier:
            return "No findings at this visit"
        return "No findings, but an uncommon pattern" if self.uncommon else "No findings"

    @property
    def only_derived(self) -> bool:
        """An asymmetry needs no head size or unit, so it may be scored though its sides are not."""
        return bool(self.unreal or self.uncovered) and all(each.derived for each in self.scored)

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Of each measure that is out of range at this visit."""
        names, found = np.array(names_in_table(self.parts)), beyond_by_cause(self.parts)
        return {name: cause for cause, cells in found.items() for name in names[cells[-1]].tolist()}

    def why(self, reading: Reading) -> str:
        cause = self.causes.get(reading.measure)
        return cause.words if cause else NO_SCORE[reading.score.status]

    @property
    def why_uncovered(self) -> str:
        return "; or as ".join(dict.fromkeys(map(self.why, self.uncovered)))

    @property
    def needs_other_ages(self) -> bool:
        causes = (self.causes.get(each.measure) for each in self.uncovered)
        return any(cause and cause.is_age for cause in causes)

    @cached_property
    def earlier(self) -> list[str]:
        """What was a finding at an earlier visit, and is not one now."""
        past = set(np.array(self.before.names)[self.before.regions.any(axis=0)])
        gone = (self.before.by_global & self.before.distinct_globals).any(axis=0)
        wholes = np.array(["All measures", *TOGETHER.values()])[
            gone & ~self.assessment.by_global[0]
        ]
        regions = (each.name for each in self.readings if each.measure in past and not each.found)
        return [*(f"{name}, taken together" for name in wholes), *regions]

    @cached_property
    def lacking(self) -> list[Reading]:
        """Those that the person's row leaves blank, and that a reader would look for."""
        blank = self.unscored.get(NO_SCORE["missing"], [])
        return list(filter(_is_main, blank))

    @cached_property
    def uncovered(self) -> list[Reading]:
        """Those that the person has, and that the norms have nobody like them for."""
        rest = (each for each in self.readings if each.score.status in UNCOVERED)
        return [each for each in rest if np.isfinite(each.score.value)]

    @cached_property
    def striking(self) -> list[Reading]:
        """Among hundreds of measures a finding takes much, and a reader came to look at these."""
        return [each for each in self.others if _is_main(each) and each.distance > STRIKING]

    @cached_property
    def fast(self) -> list[Reading]:
        """The same, of change."""
        rest = (each for each in self.scored if _is_main(each) and not each.changed)
        return [each for each in rest if each.change and abs(each.change.slope_z) > STRIKING]

    @cached_property
    def many(self) -> bool:
        """Whether far more values are outside the range than chance gives."""
        return bool(np.any(np.array([self.outside(-1), self.outside(1)]) > 4 * self.chance + 2))

    @cached_property
    def drifts(self) -> list[str]:
        """Unusual changes of whole kinds of measure."""
        changes = {each.measure: each.change for each in self.scored if each.change}
        first, phrases = self.readings[0], []
        for each in trends(changes):
            if each.unusual and self.followed:
                percent = signed(each.percent * (self.followed.years if first.brief else 1), 1)
                phrases.append(f"{TOGETHER[each.kind]}, taken together: {percent}% {first.period}")
        return phrases

    @cached_property
    def followed(self) -> Followed | None:
        if not (changes := [each.change for each in self.scored if each.change]):
            return None
        ages, judged = self.parts[0].ages, sum(each.judged for each in changes)
        return Followed(float(np.nanmax(ages) - np.nanmin(ages)), judged, len(changes) - judged)

    @property
    def asked(self) -> str:
        return f"these {len(self.counted):,} measures" if self.counted[1:] else "this measure"

    @property
    def listed(self) -> int:
        """How many of the others are named."""
        room = 6 if self.found else 12
        return room - (len(self.others) > room)

    @cached_property
    def first_findings(self) -> int:
        room = FIRST_FINDINGS - sum(each.found for each in self.globals)
        return room + (len(self.found) == room + 1)

    @cached_property
    def globals(self) -> list[Global]:
        own = self.assessment
        whole = (
            ("less tissue", "more tissue") if own.distinct_globals[0, 1:].any() else ("low", "high")
        )
        wordings = [("All measures", whole), *((TOGETHER[k], ADJECTIVES[k]) for k in KINDS)]
        columns = zip(
            wordings, own.globals[0], own.by_global[0], own.distinct_globals[0], strict=True
        )
        scores = [
            Global(name, words[int(z > 0)], z, bool(found))
            for (name, words), z, found, distinct in columns
            if distinct
        ]
        return scores if len(self.counted) > 1 else [each for each in scores if each.found]

    def outside(self, side: int) -> int:
        return sum(each.outside == side for each in self.counted)

    @cached_property
    def others(self) -> list[Reading]:
        """Outside the normal range, but not findings."""
        rest = (each for each in self.scored if each.outside and not each.found)
        return sorted(rest, key=lambda each: bool(each.derived))

    @property
    def odd(self) -> bool:
        """Whether a page with no findings should still not reassure."""
        doubts = self.changed or self.drifts or self.unreal or self.lacking or self.earlier
        marked = self.striking or self.fast or self.many
        return bool(doubts or marked or self.uncovered or self.uncommon)

    @property
    def uncommon(self) -> bool:
        return bool(self.assessment.overall_centile[0] > UNCOMMON)

    @property
    def like_chance(self) -> bool:
        """Whether the values outside the range are few enough and mild enough to be called so."""
        far = normal_cut(FALSE_ALARMS, len(self.counted))
        return not (self.many or self.striking or any(each.distance > far for each in self.others))

    @cached_property
    def chance(self) -> Array:
        """How many of the counted measures a healthy person has under the range, and over it."""
        names, limits = [each.measure for each in self.counted], threshold_z(self.threshold)
        shares = [chances(part, *limits)[:, -1, np.isin(part.names, names)] for part in self.parts]
        return np.asarray(np.nansum(np.hstack(shares), axis=1))

    @cached_property
    def unscored(self) -> dict[str, list[Reading]]:
        """By the reason."""
        reasons = defaultdict(list)
        for each in self.readings:
            if not each.scored:
                reasons[self.why(each)].append(each)
        return dict(reasons)

    @property
    def unreal(self) -> list[Reading]:
        return self.unscored.get(NO_SCORE["implausible"], [])

    @cached_property
    def maps(self) -> list[Brain]:
        """If the first sheet cannot hold all, those with a finding come first."""
        drawn = brains([each.measure for each in self.readings])
        maps = [brain for brain in drawn if any(each.scored for each in self._on(brain))]
        if len(maps) > FIRST_MAPS:
            maps.sort(key=lambda brain: not any(each.found for each in self._on(brain)))
        return maps

    def _on(self, brain: Brain) -> list[Reading]:
        return [self.readings[k] for _, k in brain.shapes if k is not None]

    @cached_property
    def fills(self) -> list[str | None]:
        return [each.grade.colour if each.scored else None for each in self.readings]

    @cached_property
    def tips(self) -> list[str]:
        return [
            f"{each.name}: " + (f"centile {each.centile}" if each.scored else "not scored")
            for each in self.readings
        ]

    @cached_property
    def undrawn(self) -> list[Reading]:
        """The most unusual first. A total or an index is not a structure."""
        drawn = {each.measure for brain in self.maps for each in self._on(brain)}
        rest = (each for each in self.scored if each.measure not in drawn and not each.derived)
        return [each for each in rest if not is_global(each.measure)]

    @cached_property
    def main(self) -> list[Row]:
        notices = (
            self.changed,
            self.fast,
            self.striking,
            self.uncovered,
            self.drifts,
            self.unreal,
            self.lacking,
            self.earlier,
        )
        taken = min(len(self.found), FIRST_FINDINGS) // 2 + sum(map(bool, notices))
        return main_rows(self.rows, MAIN_ROWS - taken + MAP_ROWS * (not self.maps))

    @property
    def main_tables(self) -> list[Table]:
        return tables_of(self.main, grouped=False)

    @cached_property
    def full_tables(self) -> list[Table]:
        """None if the first page has every row. Of too many, the marked ones are kept."""
        if len(self.main) == len(self.rows):
            return []
        kept = set(map(id, sorted(self.rows, key=lambda row: not row.marked)[:MAX_ROWS]))
        return tables_of((row for row in self.rows if id(row) in kept), grouped=True)

    @property
    def left_off(self) -> int:
        return max(len(self.rows) - MAX_ROWS, 0)

    @property
    def dense(self) -> bool:
        return len(self.rows) > ROOMY_ROWS

    @cached_property
    def charts(self) -> list[tuple[Reading, Sketch]]:
        """Of the findings and unusual changes, and then of the main structures."""
        names = [each.measure for each in (*self.found, *self.changed)]
        rows = {each.measure: row for row in self.rows for each in row.readings.values()}
        first, main = (
            _both_sides(rows[name] for name in names),
            sorted(self.main, key=lambda row: row.priority),
        )
        # Rows of four are filled.
        count = min(max(CHARTS, 4 * -(-len(first) // 4)), MOST_CHARTS)
        chosen = list((first | _both_sides(main)).values())[:count]
        drawn: dict[str, Sketch | None] = {}
        for cells, scores in zip(self.parts, self.visits, strict=True):
            if own := [each.column for each in chosen if each.cells is cells]:
                z = scores["z"].to_numpy().reshape(cells.values.shape)[:, own]
                found = _sketches(cells, cells.measures[own], z, self.limits)
                drawn |= dict(zip((cells.names[k] for k in own), found, strict=True))
        return [(each, sketch) for each in chosen if (sketch := drawn[each.measure])]


def _is_main(reading: Reading) -> bool:
    return bool(reading.region and reading.region.structure in MAIN[:FIRST_MAIN])


def _strength(reading: Reading) -> tuple[bool, bool, float]:
    focal = abs(reading.focal) if reading.by_focal else 0
    return bool(reading.derived), not reading.outside, -max(reading.distance, focal)


def _both_sides(rows: Iterable[Row]) -> dict[str, Reading]:
    """Pairs come first, so that left stays beside right."""
    rows = sorted(rows, key=lambda row: not row.paired)
    sides = (row.sides if any(row.sides) else [row.asymmetry] for row in rows)
    return {each.measure: each for pair in sides for each in pair if each and each.scored}


def _sketches(
    cells: Cells, measures: Array, z: Array, limits: tuple[float, float]
) -> list[Sketch | None]:
    age, ages = cells.submodel.age, cells.covariates[AGE]
    reached = ages[np.isfinite(z).any(axis=1)]
    first = min(max(ages[-1] - YEARS_EACH_WAY, age.minimum), reached.min())
    last = max(min(ages[-1] + YEARS_EACH_WAY, age.maximum), reached.max())
    held = {name: values[-1] for name, values in cells.covariates.items()}
    centiles = np.array([limits[0], 50, limits[1]])
    return sketches(cells.submodel, measures, held, (first, last), centiles, (ages, z))
