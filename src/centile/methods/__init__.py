"""Fitting methods, by name."""

from centile.errors import InputError
from centile.methods.auto import Auto
from centile.methods.base import Method, Request
from centile.methods.gamlss import Gamlss

METHODS: dict[str, type[Method]] = {method.name: method for method in (Auto, Gamlss)}


def method_for(name: str | None, request: Request) -> Method:
    custom = request.family is not None or bool(request.formulas)
    name = (name or ("gamlss" if custom else "auto")).lower()
    if name not in METHODS:
        raise InputError(f"There is no method '{name}'. Choose from: {', '.join(METHODS)}.")
    if custom and name != "gamlss":
        raise InputError(f"A family or a formula needs method 'gamlss'; '{name}' sets its own.")
    return METHODS[name](request)
