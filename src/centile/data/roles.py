"""The usual headers of the columns that are not measures."""

import re

from centile.terms.variables import AGE, SEX, SITE

ID, VISIT, DIAGNOSIS = "id", "visit", "diagnosis"

PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
# interview_age is the NIMH Data Archive's name for age in months.
AGE_HEADER_UNITS = {"interviewage": "months", "agemo": "months", "agemos": "months"} | {
    f"age{middle}{unit}": unit for unit in list(PER_YEAR)[1:] for middle in ("", "in", "atscan")
}

# In order of preference, with case, spaces and punctuation removed.
USUAL_HEADERS = {
    ID: """participantid subjectid subjid subid id subject participant sub subj eid patientid
        personid person scanid fileid ptid rid srcsubjectid subjectkey""".split(),
    AGE: """ageatscan scanage ageatmri ageatscanyears age ageyears ageinyears ageyrs agey
        ageatvisit""".split()
    + list(AGE_HEADER_UNITS),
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


def plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def usual_form(header: str) -> str | None:
    """The entry of USUAL_HEADERS that a header is, as in 'Age (years)' or 'Sex (1 = M)'."""
    forms = (plain(header), plain(re.sub(r"[(\[].*", "", header)))
    return next((form for form in forms if form in _ROLE_OF), None)


def usual_role(header: str) -> str | None:
    return ID if FREESURFER_CORNER.fullmatch(header) else _ROLE_OF.get(usual_form(header) or "")


def is_not_brain(header: str) -> bool:
    """Whether a name is that of a test score, a quality rating or the like."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", header).casefold()
    return bool(_NOT_BRAIN_WORDS.search(words))
