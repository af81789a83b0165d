"""The library's messages in a clinician's words. A terminal keeps the terms of the manual."""

import re

from centile.reports.person import NO_SCORE

_ROW = re.compile(r"\brow \d+ \(([^()]+)\)")
_QUOTED = re.compile(r"((?<!\w)'[^']*'|“[^”]*”)")
_TERMS = {
    # A status is for those who will look it up in a table.
    rf" \((?:{'|'.join(NO_SCORE)})\)": "",
    r"\b([Tt])he reference\b": r"\1he healthy group",
    r"\btimes the model's": "times the usual size",
    r"\b([Tt])he model's": r"\1he norms'",
    r"^Covariates:": "Also allowed for:",
    r"\bas a covariate\b": "as something to allow for",
    r"\b(?:a|another|any) covariate\b": "something else that is allowed for",
    r"\bcovariate(s?)\b": r"allowed-for column\1",
}


def plainly(text: str) -> str:
    """Names in quotes are the user's own, and stay."""
    parts = _QUOTED.split(text)
    for term, words in _TERMS.items():
        parts[::2] = [re.sub(term, words, part) for part in parts[::2]]
    text = "".join(parts)
    # An ID says who it is, unless only the rows tell two scans apart.
    rows = {found[0]: found[1] for found in _ROW.finditer(text)}
    return _ROW.sub(r"\1", text) if len({*rows.values()}) == len(rows) else text
