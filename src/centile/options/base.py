"""What every class of options is made from, and how its declarations are read."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from enum import Enum
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, cast, dataclass_transform, get_args

Form = Enum(
    "Form", "TEXT NUMBER COMMAS REPEATED INPUT INPUTS OUTPUT RANGE SERIES NAMED_FILES NAME_OR_FILE"
)
"""How an option is typed on a command line, where its Python type does not say."""


def result_files(tables: str, page: bool = True) -> list[str]:
    """The `files_in_output` of a command that writes these tables."""
    return [f"{name}.csv" for name in tables.split()] + ["report.html"] * page


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """Each subclass is a frozen dataclass."""

    title: ClassVar[str]
    """The heading, in a command's help, of the options that this very class declares."""
    files_in_output: ClassVar[Sequence[str]] = ()
    """What it writes, if its output is a folder."""

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or dataclass would slowly write one.
        dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)

    # Written once here, since compiling them for every class would slow each command's start.
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = _signature(cast(Any, type(self))).bind(*arguments, **keywords)
        given.apply_defaults()
        vars(self).update(given.arguments)
        self._check()

    def _check(self) -> None:
        """For faults that would otherwise show only after the work is done."""

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field '{name}'")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    @classmethod
    def of(cls, given: object) -> Self:
        """This class's part of the options that a command was given."""
        names = [field.name for field in fields(cast(Any, cls)) if hasattr(given, field.name)]
        return cls(**{name: getattr(given, name) for name in names})


@cache
def _signature(kind: type) -> inspect.Signature:
    parameter = inspect.Parameter
    return inspect.Signature(
        [
            parameter(
                field.name,
                parameter.KEYWORD_ONLY if field.kw_only else parameter.POSITIONAL_OR_KEYWORD,
                default=parameter.empty if field.default is MISSING else field.default,
                annotation=field.type,
            )
            for field in sorted(fields(kind), key=lambda field: bool(field.kw_only))
        ]
    )


class Option(NamedTuple):
    parameter: inspect.Parameter
    type: Any
    form: Form | None
    help: str
    title: str | None


@cache
def declared_options(kind: type[Options]) -> Mapping[str, Option]:
    """Those that may be positional come first, and then those that the class itself declares."""
    found, ranks = {}, {}
    homes = {name: base for base in kind.__mro__[::-1] for name in inspect.get_annotations(base)}
    for name, parameter in _signature(cast(Any, kind)).parameters.items():
        hint, *forms, text = get_args(parameter.annotation)
        home = homes[name]
        ranks[name] = -1 if parameter.kind < parameter.KEYWORD_ONLY else kind.__mro__.index(home)
        found[name] = Option(
            parameter, hint, next(iter(forms), None), text, vars(home).get("title")
        )
    return {name: found[name] for name in sorted(found, key=ranks.__getitem__)}


def as_list(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))
