"""What a header says: a column's usual role, and the other spellings of its name."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache

from centile.data.cells import NUMBER
from centile.data.regions import region, stand_in
from centile.errors import InputError, listing
from centile.terms.variables import AGE, SEX, SITE

ID, VISIT, DIAGNOSIS = "id", "visit", "diagnosis"

PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
_UNIT_OF = {word: unit for unit in PER_YEAR for word in (unit, unit[:-1])}
_UNIT_OF |= {"yr": "years", "yrs": "years", "mo": "months", "mos": "months", "wks": "weeks"}
_UNIT_SIGN = re.compile("yr|year|mo|w[ek]|day", re.IGNORECASE)
# interview_age is the NIMH Data Archive's name for age in months.
_AGE_HEADER_UNITS = {"interviewage": "months", "agemo": "months", "agemos": "months"} | {
    f"age{middle}{unit}": unit for unit in list(PER_YEAR)[1:] for middle in ("", "in", "atscan")
}

# In order of preference, with case, spaces and punctuation removed.
USUAL_HEADERS = {
    ID: """participantid subjectid subjid subid id subject participant sub subj eid patientid
        personid person scanid fileid ptid rid srcsubjectid subjectkey""".split(),
    AGE: """ageatscan scanage ageatmri ageatscanyears age ageyears ageinyears ageyrs agey
        ageatvisit""".split()
    + list(_AGE_HEADER_UNITS),
    SEX: "sex gender sexatbirth biologicalsex".split(),
    SITE: """site siteid sitename scansite scanner scannerid scannerserialnumber centre center
        batch dataset study sitenum""".split(),
    VISIT: "visit visitid session sessionid ses timepoint wave viscode eventname".split(),
    DIAGNOSIS: """diagnosis dx dxgroup group diagnosticgroup researchgroup dxbl casecontrol
        patient ispatient disease""".split(),
}
_ROLE_OF = {header: role for role, headers in USUAL_HEADERS.items() for header in headers}

FREESURFER_CORNER = re.compile(r"measure:\w+|[lr]h\.aparc\..*", re.IGNORECASE)
"""What asegstats2table and aparcstats2table write over the IDs."""
ROW_INDEX = re.compile(r"|unnamed:? ?[\d.]*|index|row|level_\d|x(\.\d)?|\.\.\.\d", re.IGNORECASE)

_NOT_BRAIN_WORDS = re.compile(
    r"(^|_)("
    r"[fvp]?s?iq|wisc|wasi|wais|raven|mmse|moca|cdr|adas|ados|adi|srs|scq|aq|vineland|neo|panss\w*"
    r"|saps\w*|sans\w*|bdi|hamd|dsm|s?dx|scores?|handedness|hand|bmi|height|weight|education|edu"
    r"|ses|parentses|ao|durill|cpz|ap|med|medication|stimulants|status|age|date|year|version"
    r"|qc|qa|rater|rating|quality|euler|avg_en|\w*surface_?holes|[cs]nr|motion|fd|anat|func|smp"
    r")\d*(_|$)"
)
_PUNCTUATION, _BRACKETS = re.compile(r"[\W_]+"), re.compile(r"[(\[].*")
TOP_ROWS = 60


def plain(header: str) -> str:
    return _PUNCTUATION.sub("", header.casefold())


def usual_form(header: str) -> str | None:
    """The entry of USUAL_HEADERS that a header is, as in 'Age (years)' or 'Sex (1 = M)'."""
    if (form := plain(header)) not in _ROLE_OF and ("(" in header or "[" in header):
        form = plain(_BRACKETS.sub("", header))
    return form if form in _ROLE_OF else None


@lru_cache(maxsize=4_096)
def usual_role(header: str) -> str | None:
    return ID if FREESURFER_CORNER.fullmatch(header) else _ROLE_OF.get(usual_form(header) or "")


def words_of(header: str) -> list[str]:
    """As in ageAtScan_v2, which is age, at, scan, v and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def says(sign: re.Pattern[str], header: str) -> bool:
    """Whether a pattern is in a header's words, with spaces between them."""
    return bool(sign.search(" ".join(words_of(header))))


def unit_in(header: str) -> str | None:
    """The unit of time that a header names."""
    words = words_of(header) if _UNIT_SIGN.search(header) else []
    return next(filter(None, map(_UNIT_OF.get, words)), None)


def age_unit_in(header: str, usual_only: bool = False) -> str:
    """The unit that a header of ages implies. With `usual_only`, other headers imply years."""
    usual = _AGE_HEADER_UNITS.get(usual_form(header) or "")
    return usual or (None if usual_only else unit_in(header)) or "years"


def is_not_brain(header: str) -> bool:
    """Whether a name is that of a test score, a quality rating or the like."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", header).casefold()
    return bool(_NOT_BRAIN_WORDS.search(words))


def meaning(name: str) -> Hashable:
    """What all spellings of a name share."""
    return region(name) or plain(name) or name


class Headers:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = set(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    @cached_property
    def by_meaning(self) -> dict[Hashable, list[str]]:
        groups = defaultdict(list)
        for name in dict.fromkeys(self.names):
            groups[meaning(name)].append(name)
        return dict(groups)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        return self.choose(name, self.by_meaning.get(meaning(name), []))

    def choose(self, name: str, spellings: list[str]) -> str | None:
        closest = [other for other in spellings if plain(other) == plain(name)] or spellings
        if len(closest) > 1:
            raise InputError(f"'{name}' could be any of {listing(closest)}. Keep or name just one.")
        return closest[0] if closest else None

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name) or self.choose(name, self.by_meaning.get(stand_in(name), []))
        if found is None:
            close = get_close_matches(name, self.names[:5000], n=3)
            hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(self.names)}."
            raise InputError(f"The table has no column '{name}' (" + purpose + f"). {hint}")
        return found


def header_position(rows: Sequence[Sequence[str]]) -> int:
    """The fullest row before the numbers start. A usual header such as 'age' breaks a tie."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widest = max(map(len, filled))
    best, best_rank = 0, (-1, False)
    for position, cells in enumerate(filled):
        if len(cells) < max(min(2, widest), widest / 2):
            continue
        numeric = any(re.fullmatch(NUMBER, cell.replace(",", ".")) for cell in cells[:200])
        named = any(usual_role(cell) for cell in cells[:200])
        if numeric and best_rank[0] >= widest - 1:
            break
        if (rank := (len(cells), named)) > best_rank:
            best, best_rank = position, rank
        if named and len(cells) >= widest - 1:
            break
    return best
