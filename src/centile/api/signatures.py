"""Make a public function from a class of options and a function that takes them.

The result has the options' signature and help, and keeps its notes on what it returns.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, get_args

from centile.errors import InputError, UnknownOption, did_you_mean
from centile.notes import Note, collecting
from centile.options import Option, Options, PathLike, declared_options


class Paths(list[Path]):
    """The files that were written. Unlike a plain list, it can hold notes."""


def notes_of(result: object) -> tuple[Note, ...]:
    """Get what centile noted while it made a result, such as which columns it used.

    Args:
        result: Give a model, a table or any other result, just as centile returned it.

    Returns:
        A tuple of `Note`s. They went to the logger `centile` too.

    Example:
        >>> "roles" in [note.kind for note in centile.notes_of(model)]
        True
    """
    return tuple(getattr(result, "__dict__", {}).get(_notes_attribute(result), ()))


def _notes_attribute(result: object) -> str:
    # A table may well have a column of that name.
    return "_notes" if hasattr(result, "columns") else "notes"


def function[**Keywords, Given: Options, Result](
    kind: Callable[Keywords, Given],
) -> Callable[[Callable[[Given], Result]], Callable[Keywords, Result]]:
    return partial(_public, kind, 0)


def method[**Keywords, Given: Options, Instance, Result](
    kind: Callable[Keywords, Given],
) -> Callable[
    [Callable[[Instance, Given], Result]], Callable[Concatenate[Instance, Keywords], Result]
]:
    return partial(_public, kind, 1)


def variadic[Given: Options, Result](
    kind: type[Given],
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """For a function of `(options, *sources)`, which users call as `(*sources, **options)`."""
    return partial(_public, kind, None)


def _public(kind: Any, leading: int | None, work: Callable[..., Any]) -> Any:
    """`leading` arguments, or with None all positional ones, are not options."""
    declared, name = declared_options(kind), work.__name__

    @wraps(work)
    def public(*arguments: Any, **keywords: Any) -> Any:
        for key in keywords.keys() - declared.keys():
            raise UnknownOption(f"{name} has no option '{key}'.{did_you_mean(key, declared)}")
        for key, value in keywords.items():
            if hasattr(value, "write") and get_args(declared[key].type) == get_args(
                PathLike | None
            ):
                raise InputError(f"{name} needs a path as its {key}, and not an open file.")
        with collecting() as notes:
            try:
                if leading is None:
                    result = work(kind(**keywords), *arguments)
                else:
                    result = work(*arguments[:leading], kind(*arguments[leading:], **keywords))
            except InputError as error:
                error.notes = tuple(notes)
                raise
        if hasattr(result, "__dict__"):
            vars(result)[_notes_attribute(result)] = tuple(notes)
        return result

    mine = [*inspect.signature(work, annotation_format=Format.STRING).parameters.values()]
    listed = mine[1:] if leading is None else mine[:leading]
    listed += [option.parameter for option in declared.values()]
    bare = [parameter.replace(annotation=parameter.empty) for parameter in listed]
    public.__signature__ = inspect.Signature(bare)  # type: ignore[attr-defined]
    public.__doc__ = _with_options(inspect.getdoc(work) or "", declared)
    return public


def _with_options(docstring: str, declared: Mapping[str, Option]) -> str:
    """They go before "Returns:", after any arguments that the docstring itself describes."""
    start, heading, rest = docstring.partition("\n\nReturns:")
    helps = (f"\n    {name}: {option.help}" for name, option in declared.items())
    return "".join([start, "" if "\nArgs:" in start else "\n\nArgs:", *helps, heading, rest])
