"""A MkDocs hook that fills the reference pages from the docstrings and the commands' own help."""

import inspect
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from itertools import groupby
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

import centile
from centile.cli import COMMANDS, application
from centile.cli.commands import Job

INTERNAL = {"__version__", "made_by"}
UNFOLDED_ROWS = 8


def public_objects() -> dict[str, Any]:
    """Functions, and then each class with its members, under the names that the manual uses."""
    found = {}
    named = {name: getattr(centile, name) for name in sorted({*centile.__all__} - INTERNAL)}
    # A class comes after the one that it extends.
    for name in sorted(named, key=lambda name: _public_bases(named[name], named)):
        found[f"centile.{name}"] = named[name]
        if inspect.isclass(named[name]):
            found |= {f"{name}.{key}": member for key, member in _members(named[name])}
    return found


def _public_bases(item: Any, named: dict[str, Any]) -> int:
    return sum(base in named.values() for base in getattr(item, "__mro__", ()))


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    for name, member in sorted(vars(kind).items()):
        own = callable(getattr(kind, name, None)) or isinstance(member, property | cached_property)
        # An override with no docstring is described with the class that it extends.
        inherited = not member.__doc__ and hasattr(kind.__base__, name)
        if own and not (name.startswith("_") or name in INTERNAL or inherited):
            yield name, member


def docstring_of(item: Any) -> Docstring:
    return parse(item.__doc__ or "", DocstringStyle.GOOGLE)


def parameters_of(item: Any) -> dict[str, inspect.Parameter]:
    """Under their names as typed, such as *sources. A class that only centile makes has none."""
    made_by_centile = inspect.isclass(item) and "Attributes:" in (item.__doc__ or "")
    if made_by_centile or not callable(item):
        return {}
    bare = (p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values())
    return {str(p).partition("=")[0]: p for p in bare if p.name != "self"}


def _inline(text: str) -> str:
    """HTML, since help has signs such as * and < that Markdown would take for its own."""
    return re.sub(r"`(.+?)`", r"<code>\1</code>", escape(" ".join(text.split()), quote=False))


def _table(heading: str, rows: Sequence[tuple[str, str]]) -> str:
    cells = "".join(f"<tr><td>{_inline(a)}</td><td>{_inline(b)}</td></tr>" for a, b in rows)
    head = f"<thead><tr><th>{heading}</th><th>What it does</th></tr></thead>"
    return f'<table class="options">{head}<tbody>{cells}</tbody></table>'


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{title}</summary>{html}</details>"


def _example(docstring: Docstring) -> str:
    return "\n".join(f"```pycon\n{each.description}\n```" for each in docstring.examples)


def _call(name: str, item: Any) -> str:
    """Options that can be given only by name are left to the table."""
    parameters = parameters_of(item).items()
    shown = [
        str(p) if p.kind is not p.KEYWORD_ONLY else f"{key}=..."
        for key, p in parameters
        if p.kind is not p.KEYWORD_ONLY or p.default is p.empty
    ]
    shown += ["**options"] * (len(shown) < len(parameters))
    is_called = shown or (callable(item) and not inspect.isclass(item))
    return f"```text\n{name}({', '.join(shown)})\n```" if is_called else ""


def _entry(name: str, item: Any) -> Iterator[str]:
    docstring, parameters = docstring_of(item), parameters_of(item)
    yield f'<a id="{name}"></a>'
    yield f"{'##' if inspect.isclass(item) else '###'} {name}"
    call, example, rows = _call(name, item), _example(docstring), []
    # Those that the call and the example use must not be folded away.
    used = {"output", *re.findall(r"[*\w]+", call), *re.findall(r"(\w+)=", example)}
    is_long = len(docstring.params) > UNFOLDED_ROWS + 2
    for each in sorted(docstring.params, key=lambda each: is_long and each.arg_name not in used):
        default = getattr(parameters.get(each.arg_name), "default", inspect.Parameter.empty)
        value = "" if default is inspect.Parameter.empty else f"={default!r}"
        rows.append((f"`{each.arg_name}{value}`", each.description or ""))
    yield from (call, docstring.short_description or "", docstring.long_description or "")
    if rows:
        cut = UNFOLDED_ROWS if is_long else len(rows)
        yield _table("Parameter" if parameters else "Attribute", rows[:cut])
        if rest := rows[cut:]:
            yield _folded(f"{len(rest)} more options", _table("Parameter", rest))
    if docstring.returns:
        yield f"**Returns:** {docstring.returns.description}"
    yield example


def python_page() -> Iterator[str]:
    yield "## The examples' data"
    yield docstring_of(centile).long_description or ""
    yield _example(docstring_of(centile))
    yield "## Functions"
    for name, item in public_objects().items():
        yield from _entry(name, item)


def commands_page() -> Iterator[str]:
    app = application()
    for job in Job:
        yield f"## {job.value}"
        for name, entry in COMMANDS.items():
            if entry.job is job:
                yield f"### {name}\n\n{entry.run.__doc__}\n\n```sh\n{entry.example}\n```"
                yield from _options(app[name].assemble_argument_collection())


def _options(arguments: Sequence[Any]) -> Iterator[str]:
    """Those that many commands share are folded away, under their titles in the help."""

    def title(argument: Any) -> str:
        name = argument.parameter.group[0].name
        return "" if name in ("Arguments", "Options") else name

    def row(argument: Any) -> tuple[str, str]:
        default, text = argument.field_info.default, argument.parameter.help
        if argument.required:
            text += " This is required."
        elif default is not None and default is not False:
            text += f" The default is {default}."
        return ", ".join(f"`{name}`" for name in argument.parameter.name), text

    for heading, some in groupby(sorted(arguments, key=title), title):
        table = _table("Option", list(map(row, some)))
        yield _folded(heading, table) if heading else table


def _linked(markdown: str) -> str:
    """Each public name and command in the overview leads to its entry."""
    for name in public_objects():
        markdown = markdown.replace(f"`{name}`", f"[`{name}`](python.md#{name})")
    for name in COMMANDS:
        markdown = markdown.replace(f"\n| `{name}` |", f"\n| [`{name}`](commands.md#{name}) |")
    return markdown


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    name = page.file.src_uri
    if name == "reference.md":
        return _linked(markdown)
    generated = {"python.md": python_page, "commands.md": commands_page}.get(name)
    return "\n\n".join([markdown, *generated()]) if generated else markdown
