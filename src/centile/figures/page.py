"""One self-contained HTML page. Everything put into it is escaped, and nothing is fetched."""

import base64
import io
from importlib import resources
from typing import TYPE_CHECKING, Any

import pandas as pd

from centile.data.output import PathLike, whole_file
from centile.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 1_000


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def figure(self, figure: "Figure", description: str) -> None:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        data, width = base64.b64encode(image.getvalue()).decode(), round(90 * figure.get_figwidth())
        self.blocks.append({"kind": "figure", "data": data, "text": description, "width": width})

    def table(self, table: pd.DataFrame) -> None:
        rows = [list(map(_cell, row)) for row in table.head(MOST_ROWS).itertuples(index=False)]
        self.blocks.append({"kind": "table", "header": list(table.columns), "rows": rows})
        if len(table) > MOST_ROWS:
            self.text(f"These are the first {MOST_ROWS:,} of {len(table):,} rows. The CSV has all.")

    def save(self, path: PathLike) -> None:
        from jinja2 import Environment

        source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = Environment(autoescape=True, trim_blocks=True).from_string(source)
        with whole_file(path) as temporary:
            temporary.write_text(template.render(page=self, version=__version__), encoding="utf-8")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
