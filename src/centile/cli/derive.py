"""Make a command from a class of options, so that its flags and their help are Python's own."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, cast, get_args

from cyclopts import Group, Parameter

from centile.cli.start_up import defer_numpy_tools
from centile.errors import InputError
from centile.options import Form, Option, Options, declared_options
lazy from centile.io.folders import would_read

Command = Callable[..., None]


def _split(values: Sequence[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def _age_pair(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"(\d+\.?\d*) *[-,:] *(\d+\.?\d*)", text)):
        raise InputError(f"Cannot read the ages '{text}'. Write them like 45,80.")
    return float(match[1]), float(match[2])


def _series(text: str) -> list[int] | list[str]:
    """Numbers with commas between them, or FIRST:LAST:STEP."""
    if ":" not in text:
        return text.split(",")
    if not (match := re.fullmatch(r"(\d+):(\d+):([1-9]\d*)", text)):
        raise InputError(f"Cannot read the sizes '{text}'. Write a series like 200:15000:200.")
    first, last, step = map(int, match.groups())
    return list(range(first, last + 1, step)[:100_000])


def _named_files(texts: Sequence[str]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for name, _, files in (text.partition("=") for text in texts):
        if not files or name in named:
            raise InputError(f"Write --versus as NAME=FILE, each with its own name, not '{name}'.")
        named[name] = list(map(Path, files.split(",")))
    return named


def _name_or_file(text: str) -> str | Path:
    return Path(text) if Path(text).is_file() else text


# What the parser takes for each form, and what turns that into Python's value.
_FORMS: dict[Form | None, tuple[Any, Callable[[Any], Any] | None]] = {
    Form.TEXT: (str, None),
    Form.NUMBER: (float, None),
    Form.COMMAS: (list[str], _split),
    Form.REPEATED: (list[str], None),
    Form.INPUT: (Path, None),
    Form.INPUTS: (list[Path], None),
    Form.OUTPUT: (Path, None),
    Form.RANGE: (str, _age_pair),
    Form.SERIES: (str, _series),
    Form.NAMED_FILES: (list[str], _named_files),
    Form.NAME_OR_FILE: (str, _name_or_file),
}


def derived(kind: type[Options], run: Command) -> Command:
    """`run` takes the options as keywords. Those that it names come first, as it declares them."""
    declared, parameters = declared_options(cast(Any, kind)), {}
    for name, parameter in inspect.signature(run).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            parameters[name] = _described(parameter, declared.get(name))
    for name, option in declared.items():
        if name not in parameters and name != "progress":
            parameters[name] = _described(_flag(name, option), option)

    def command(*arguments: Any, **flags: Any) -> None:
        given: dict[str, Any] = {"progress": True} if "progress" in declared else {}
        for name, parameter in parameters.items():
            if parameter.name in flags:
                value = flags[parameter.name]
                convert = _FORMS.get(declared[name].form, (0, None))[1]
                given[name] = convert(value) if convert else value
                given |= {name: False} if parameter.name != name else {}
        outputs = [v for n, v in given.items() if n in declared and declared[n].form is Form.OUTPUT]
        inputs = [
            value for value in (*arguments, *given.values()) if not any(value is v for v in outputs)
        ]
        if "output" in given:
            outputs += [given["output"] / name for name in kind.files_in_output]
        keep_apart(outputs, _paths_in(inputs))
        defer_numpy_tools()
        run(*arguments, **given)

    command.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters.values()}
    return command


def _flag(name: str, option: Option) -> inspect.Parameter:
    """An option that is on by default becomes a flag that turns it off."""
    default, hint = option.parameter.default, _FORMS.get(option.form, (option.type,))[0]
    if default is True:
        name, default = f"no_{name}", False
    elif default is not inspect.Parameter.empty and option.form is not None:
        default = hint(default) if isinstance(default, str | int | float) else None
    hint = hint | None if default is None else hint
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _described(parameter: inspect.Parameter, option: Option | None) -> inspect.Parameter:
    if option is None:
        hint, text = get_args(parameter.annotation)
        return parameter.replace(annotation=Annotated[hint, Parameter(help=text)])
    text, flag = option.help, parameter.kind is parameter.KEYWORD_ONLY
    if parameter.name != option.parameter.name:
        text = f"Do not {text[0].lower()}{text[1:]}"
    if flag and option.form in (Form.REPEATED, Form.INPUTS, Form.NAMED_FILES):
        text += " You may repeat this option."
    names = ["--output", "-o"] if parameter.name == "output" else None
    group = _group(option.title or ("Options" if flag else "Arguments"))
    shown = Parameter(name=names, help=text, group=group)
    return parameter.replace(annotation=Annotated[parameter.annotation, shown])


@cache
def _group(title: str) -> Group:
    """Given only a title, the parser would go through all the flags twice."""
    return Group.create_default_arguments() if title == "Arguments" else Group(title)


def _paths_in(value: object) -> list[Path]:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [path for item in items for path in _paths_in(item)]
    return [value] if isinstance(value, Path) else []


def keep_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or to write two outputs to one place."""
    taken = {path.resolve() for path in inputs}
    folders = [path for path in taken if path.is_dir()]
    for path in outputs:
        if path.resolve() in taken or any(would_read(folder, path.resolve()) for folder in folders):
            raise InputError(
                f"{path} is in use by this command, or would be read by it. Write somewhere else."
            )
        taken.add(path.resolve())
