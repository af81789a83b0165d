"""Terms in plain words."""

from collections.abc import Mapping, Sequence

from centile.terms.term import TermSpec
from centile.terms.variables import Factor, Variables


def term_words(
    specs: Sequence[TermSpec], variables: Variables, headers: Mapping[str, str]
) -> list[str]:
    def varies(name: str) -> bool:
        variable = variables[name]
        return not isinstance(variable, Factor) or len(variable.levels) > 1

    words = []
    for spec in (spec for spec in specs if varies(spec.column)):
        name = ("" if spec.log_shift is None else "log ") + headers[spec.column]
        if spec.slope:
            text = f"a random slope in {headers[spec.slope]} for each {name}"
        elif spec.kind == "random":
            text = f"a random effect of {name}"
        elif isinstance(variables[spec.column], Factor):
            text = f"an effect of {name}"
        else:
            text = {
                "s": f"a smooth curve in {name}",
                "cs": f"a cubic spline in {name} (df {spec.df})",
                "bs": f"{spec.size} B-splines in {name}, shrunk towards none",
                "fp": f"a fractional polynomial in {name} (df {spec.df})",
                "poly": f"a polynomial in {name} (degree {spec.size})",
            }.get(spec.kind, f"a straight line in {name}")
        if spec.by and varies(spec.by):
            text += f" for each {headers[spec.by]}" + (", partly shared" if spec.pool else "")
        words.append(text + (", shrunk towards none" if spec.shrink else ""))
    return words
