"""Read a formula such as `sex + s(age, by=sex) + random(site)`. Nothing in it is evaluated."""

import ast
import re
from math import ceil

from centile.errors import InputError
from centile.terms.term import TermSpec

LONGEST_FORMULA = 5_000

# Each function's options after the column, in their positional order.
_OPTIONS = {
    "s": ("k", "by"),
    "cs": ("df", "by"),
    "poly": ("degree", "by"),
    "fp": ("df", "by"),
    "random": ("slope",),
    "factor": (),
}
_RANGES = {"k": (4, 100), "df": (0.1, 30), "degree": (1, 10)}
_HELP = (
    "Join terms with +. A term is a column, log(x), factor(x), poly(x, 3), s(x), cs(x, df=3), "
    "fp(x, df=4) or random(x); the curves take by=. Put a name with odd signs in `backticks`."
)


def parse_formula(formula: str) -> list[TermSpec]:
    if not isinstance(formula, str):
        raise InputError(f"A formula is text, such as 'sex + s(age)', not {formula!r}.")
    if len(formula) > LONGEST_FORMULA:
        raise InputError(f"A formula may have at most {LONGEST_FORMULA:,} characters.")
    source = re.sub(r"`([^`]*)`", lambda name: repr(name[1]), formula.strip().removeprefix("~"))
    try:
        node = ast.parse(f"({source})", mode="eval").body
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            terms.append(node.right)
            node = node.left
        specs = [_term(term) for term in [node, *reversed(terms)] if ast.unparse(term) != "1"]
    except (SyntaxError, ValueError, RecursionError) as error:
        reason = f": {error}" if isinstance(error, InputError) else ""
        raise InputError(f"Cannot read the formula '{formula}'{reason}. {_HELP}") from None
    return list(dict.fromkeys(specs))


def _term(node: ast.expr) -> TermSpec:
    function = ast.unparse(node.func) if isinstance(node, ast.Call) else "log"
    if function == "log" or not isinstance(node, ast.Call):
        column, log_shift = _covariate(node)
        return TermSpec("column", column, log_shift=log_shift)
    if function not in _OPTIONS:
        raise InputError(f"there is no term {function}()")
    allowed = _OPTIONS[function]
    options = dict(zip(allowed, node.args[1:], strict=False))
    options |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if not 1 <= len(node.args) <= 1 + len(allowed) or options.keys() - set(allowed):
        raise InputError(f"the arguments of {function}() are: {', '.join(['a column', *allowed])}")
    if function == "factor":
        return TermSpec("factor", _name(node.args[0]))
    if function == "random":
        slope = _name(options["slope"]) if "slope" in options else None
        return TermSpec("random", _name(node.args[0]), slope=slope)
    column, log_shift = _covariate(node.args[0])
    by = _name(options["by"]) if "by" in options else None
    if function == "fp":
        if (df := _number(options, "df", 4)) not in (1, 2, 4) or log_shift is not None:
            raise InputError("fp() takes a plain column, and a df of 1, 2 or 4")
        return TermSpec("fp", column, by, df=df)
    if function == "cs":
        df = _number(options, "df", 3)
        # Enough B-splines to stand in for R's knot at every value.
        return TermSpec("cs", column, by, log_shift, size=14 + ceil(3 * df), df=df)
    if function == "s":
        return TermSpec("s", column, by, log_shift, size=int(_number(options, "k", 10)))
    return TermSpec("poly", column, by, log_shift, size=int(_number(options, "degree", 1)))


def _covariate(node: ast.expr) -> tuple[str, float | None]:
    match node:
        case ast.Call(func=ast.Name(id="log"), args=[argument], keywords=[]):
            return _name(argument), 0.0
    return _name(node), None


def _name(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(name)):
            return name
        # R's names may hold dots.
        case ast.Name() | ast.Attribute(value=ast.Name() | ast.Attribute()):
            return ast.unparse(node)
    raise InputError(f"'{ast.unparse(node)}' is not a column name")


def _number(options: dict[str, ast.expr], name: str, default: float) -> float:
    low, high = _RANGES[name]
    match options.get(name):
        case None:
            return default
        case ast.Constant(value=int(value) | float(value)) if low <= value <= high:
            if name == "df" or value == int(value):
                return float(value)
    kind = "number" if name == "df" else "whole number"
    raise InputError(f"{name} must be a {kind} from {low} to {high}")
