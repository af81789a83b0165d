"""One self-contained HTML page. Everything put into it is escaped, and nothing is fetched."""

import base64
import hashlib
import io
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from importlib import import_module, resources
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd
lazy from jinja2 import Environment, FunctionLoader, Template

from centile.checkpoints import Checkpoints
from centile.data.plain_names import plain_names
from centile.errors import InputError, counted, listing, number
from centile.io.files import failing_as, file_names, is_path, name_of, written
from centile.io.writing import write
from centile.model.credit import Credit
from centile.notes import Note
from centile.options import File, PathLike
from centile.reports.drawings import draw_brains, draw_sketch
from centile.reports.figures import Figure, save_for_print
from centile.reports.notebook import as_html, for_screen
from centile.version import __version__

MAX_ROWS = 1_000
REPORT = "report.html"
HEADER_WORDS = {word: word.upper() for word in ("sd", "se", "mae", "rmse", "msll", "e1", "e2")} | {
    "percent": "%"
}


class Cell(NamedTuple):
    text: str
    value: float | None = None
    """What a number sorts by."""
    column: str = ""
    """The measure's own name, where the text is its plain one."""


_IN_WORDS = str.maketrans({"%": "percent", "+": " plus "})
Drawing = tuple[str, Callable[[], Figure]]
"""What a figure shows, and how to draw it."""


def save_drawings(drawings: Sequence[Drawing], folder: PathLike, suffix: str | None) -> None:
    """Each is named after what it shows. With no `suffix`, none is written.

    An earlier run's figures must not pass for this one's, so those that are as it left them go.
    """
    record = Path(folder, ".centile-figures")
    with failing_as(f"write to {folder}"):
        earlier = record.read_text().split() if record.is_file() else []
        for file in Path(folder).iterdir() if earlier else ():
            if file.is_file() and _digest(file) in earlier:
                file.unlink()
        if suffix is None:
            return
        texts = (text.lower().translate(_IN_WORDS) for text, _ in drawings)
        names = file_names("-".join(re.findall(r"\w+", text)) for text in texts)
        files = [Path(folder, f"{name}.{suffix}") for name in names]
        for file, (_, draw) in zip(files, drawings, strict=True):
            save_for_print(draw(), file)
        if files:
            record.write_text("\n".join(map(_digest, files)))


def _digest(file: Path) -> str:
    """Of the name too, so that a figure that was renamed is kept."""
    return hashlib.sha256(file.name.encode() + file.read_bytes()).hexdigest()


class Document(ABC):
    NAME: ClassVar[str]
    """Of its template and its script."""

    def __init__(self, title: str) -> None:
        self.title = title

    def html(self) -> str:
        return _template(self.NAME).render(page=self)

    @abstractmethod
    def drawings(self) -> Iterator[Drawing]:
        """Every figure on it, in order."""

    def save(self, file: File, figures: str | None = None) -> None:
        """As a PDF if that is how the name ends. Figures go to a folder beside it, if asked for."""
        text = self.html()
        content = _pdf(text) if is_pdf(file) else text.encode()
        with written(file) as stream:
            stream.write(content)
        if figures is not None or is_path(file):
            path, drawings = name_of(file), list(self.drawings()) if figures else []
            save_drawings(drawings, path.with_name(f"{path.stem}-figures"), figures)


class Page(Document):
    NAME = "page"

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.blocks: list[dict[str, Any]] = []

    def add(self, kind: str, **content: object) -> None:
        """`kind` is one that page.html knows."""
        self.blocks.append({"kind": kind, **content})

    def heading(self, text: str) -> None:
        self.add("heading", text=text)

    def text(self, text: str) -> None:
        self.add("text", text=text)

    def credit(self, credits: Sequence[Credit]) -> None:
        if credits:
            self.heading("The norms")
            self.add("plain", text="\n\n".join("\n".join(each.lines()) for each in credits))

    def figure(self, figure: Figure, description: str) -> None:
        data, width = for_screen(figure)
        self.add("figure", data=data, text=description, width=width, draw=lambda: figure)

    def drawings(self) -> Iterator[Drawing]:
        for block in self.blocks:
            if block["kind"] == "figure":
                yield block["text"], block["draw"]
            elif block["kind"] == "brain":
                look = block["fills"], block["scale"], block["subject"]
                yield block["title"], partial(draw_brains, [block["brain"]], *look)
            for card in block.get("cards", ()):
                if card["sketch"]:
                    title = f"{card['title']}: {card['text']}"
                    yield title, partial(draw_sketch, card["sketch"], title)

    def table(self, table: pd.DataFrame) -> None:
        shown = _plainly_named(table.head(MAX_ROWS))
        rows = [list(map(cell, row)) for row in shown.itertuples(index=False)]
        numeric = [dtype.kind in "fiu" for dtype in table.dtypes]
        header = [
            " ".join(HEADER_WORDS.get(word, word) for word in str(name).split("_"))
            for name in table
        ]
        self.add("table", header=list(zip(header, numeric, strict=True)), rows=rows)
        if len(table) > MAX_ROWS:
            self.text(f"These are the first {MAX_ROWS:,} of {len(table):,} rows.")


def resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _css(text: str) -> str:
    """For a string in a style sheet, where HTML's escapes mean nothing."""
    return "".join(c if c.isalnum() else f"\\{ord(c):06x}" for c in text)


@cache
def _template(name: str) -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, loader=FunctionLoader(resource))
    environment.filters["css"] = _css
    environment.globals |= {"outlines_licence": resource("atlases.LICENSE"), "version": __version__}
    environment.globals |= {"counted": counted, "listing": listing, "number": number}
    # The page's policy lets this one script run, and no other.
    script = resource(f"{name}.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(f"{name}.html", globals={"script": script, "digest": digest})


def is_pdf(file: File) -> bool:
    return name_of(file).suffix.lower() == ".pdf"


def _pdf(html: str) -> bytes:
    """The outlines' licence must go with them, and is attached so that it takes no paper."""
    library, name = pdf_library(), "atlases.LICENSE"
    licence = library.Attachment(string=resource(name), name=f"{name}.txt")
    return bytes(
        library.HTML(string=html).write_pdf(attachments=[licence] * ('id="licence"' in html))
    )


def pdf_library() -> Any:
    try:
        # It prints advice of its own where Pango is missing.
        with redirect_stdout(io.StringIO()):
            return import_module("weasyprint")
    except (ImportError, OSError) as error:
        raise InputError(
            "A PDF needs WeasyPrint and the Pango library: pip install 'centile[pdf]', and install"
            " Pango with your system's package manager. Or write an .html file, and print it from a"
            f" browser. ({error})"
        ) from None


def _plainly_named(table: pd.DataFrame) -> pd.DataFrame:
    if "measure" not in table:
        return table
    names = plain_names(table["measure"])
    return table.assign(measure=[Cell(names[name], column=name) for name in table["measure"]])


def cell(value: object) -> Cell:
    if isinstance(value, Cell):
        return value
    if pd.isna(value):
        return Cell("")
    if isinstance(value, float | int) and not isinstance(value, bool) and math.isfinite(value):
        return Cell(number(value), value)
    return Cell(str(value))


class Presented:
    """Mixed into an analysis's result, to draw it. The analysis itself knows of no figure."""

    FILES: ClassVar[Sequence[str]] = ()
    """Each CSV file among them is the attribute of that name."""
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, result: object) -> Self:
        presented = object.__new__(cls)
        vars(presented).update(vars(result))
        return presented

    def tables(self) -> dict[str, pd.DataFrame]:
        """Under the names of their files."""
        names = [name for name in self.FILES if name != REPORT]
        return {name: getattr(self, Path(name).stem.replace("-", "_")) for name in names}


class Paged(Presented, ABC):
    @abstractmethod
    def page(self) -> Page: ...

    def _repr_html_(self) -> str:
        return as_html(repr(self), page=self.page().html())

    def save(self, folder: PathLike, figures: str | None = None) -> None:
        """Write each table that has rows as CSV, report.html, and perhaps its figures."""
        for name, table in self.tables().items():
            # An earlier run's table must not pass for this one's, so it is emptied.
            if len(table) or Path(folder, name).exists():
                write(table, Path(folder, name))
        self.page().save(Path(folder, REPORT), figures)

    def saved_to(
        self, folder: PathLike | None, kept: Checkpoints | None = None, figures: str | None = None
    ) -> Self:
        """If there is a folder. The checkpoints in it are then of no more use."""
        if folder is not None:
            self.save(folder, figures)
            if kept is not None:
                kept.clear()
        return self
