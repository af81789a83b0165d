"""Find columns by name, and the ones that hold the ID, age, sex and site."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from centile.errors import InputError, listing
from centile.terms.variables import AGE, SEX, SITE

ID = "id"
NO_COLUMN = "none"

# In order of preference, with case, spaces and punctuation removed.
USUAL_HEADERS = {
    ID: """participantid subjectid subjid subid id subject participant sub subj eid patientid
        patient personid person scanid fileid ptid rid srcsubjectid subjectkey""".split(),
    AGE: """age ageatscan scanage ageyears ageinyears ageyrs agey ageatscanyears ageatmri
        ageatvisit""".split(),
    SEX: "sex gender sexatbirth biologicalsex".split(),
    SITE: """site siteid sitename scansite scanner scannerid centre center batch dataset
        study""".split(),
}


def plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def usual_role(header: str) -> str | None:
    key = plain(header)
    return next((role for role, usual in USUAL_HEADERS.items() if key in usual), None)


class Headers:
    """A table's column names, looked up exactly or else whatever their case and punctuation."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = set(self.names)
        self._loose: dict[str, list[str]] = {}
        for name in self.names:
            self._loose.setdefault(plain(name), []).append(name)

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        matches = self._loose.get(plain(name) or name, [])
        if len(matches) > 1:
            raise InputError(f"'{name}' could be any of the columns {listing(matches)}. Name one.")
        return matches[0] if matches else None

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            close = get_close_matches(name, self.names[:5000], n=3)
            hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(self.names)}."
            raise InputError(f"The table has no column '{name}' ({purpose}). {hint}")
        return found

    def roles(
        self, named: Mapping[str, str | None], earlier: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Each role's column: the one named, the one that a model was fitted on, or a usual one."""
        roles = {
            role: self.require(name, f"named as {role}")
            for role, name in named.items()
            if name is not None and (name.lower() != NO_COLUMN or name in self._exact)
        }
        for role in (role for role, name in named.items() if name is None):
            before = [earlier[role]] if earlier and role in earlier else []
            for candidate in [*before, *USUAL_HEADERS[role]]:
                found = self.find(candidate)
                if found is not None and found not in roles.values():
                    roles[role] = found
                    break
        if AGE not in roles:
            raise InputError(
                f"The table has no age column; it has {listing(self.names)}. "
                "Name the column with --age (age= in Python)."
            )
        return roles
