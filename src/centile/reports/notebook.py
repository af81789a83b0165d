"""How models and results look in a notebook: their own summaries, figures and pages, escaped."""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

from centile.errors import number

MAX_ROWS = 200
# Summaries hold aligned columns and prose. Jupyter's own style would spoil both.
_TEXT = "font: 13px/1.4 monospace; white-space: pre-wrap; word-break: normal; margin-bottom: 0.7em"
# A page is made for a white ground, which a dark notebook would not give it.
_FRAME = "width: 100%; height: 640px; border: 1px solid #ccc; background: white; resize: vertical"


class Text(str):
    """A string that a notebook or IPython shows as lines, with no quotes around it."""

    def _repr_html_(self) -> str:
        return as_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)


def for_screen(figure: Any) -> tuple[str, int]:
    """A figure as a PNG in base 64, and the width in pixels at which to show it."""
    figure.savefig(image := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
    return base64.b64encode(image.getvalue()).decode(), round(90 * figure.get_figwidth())


def as_html(
    summary: str,
    figures: Mapping[str, Any] | None = None,
    tables: Mapping[str, pd.DataFrame] | None = None,
    page: str | None = None,
) -> str:
    """The summary stands outside the page's frame, since some viewers remove frames."""
    parts = [f'<pre style="{_TEXT}">{escape(summary)}</pre>']
    for title, figure in (figures or {}).items():
        data, width = for_screen(figure)
        source = f"data:image/png;base64,{data}"
        parts.append(f'<img alt="{escape(title)}" width="{width}" src="{source}">')
    parts += [
        _folded(title, _table(table)) for title, table in (tables or {}).items() if len(table)
    ]
    if page is not None:
        # The frame keeps the page's style and script apart from the notebook's.
        frame = f'title="The report" sandbox="allow-scripts" style="{_FRAME}"'
        frame = f'<iframe {frame} srcdoc="{escape(page)}"></iframe>'
        parts.append(_folded("The report", frame, is_open=True))
    return f"<div>{''.join(parts)}</div>"


def _table(table: pd.DataFrame) -> str:
    html = table.head(MAX_ROWS).to_html(index=False, border=0, na_rep="", float_format=number)
    rest = f"<p>These are the first {MAX_ROWS:,} of {len(table):,} rows.</p>"
    return html + rest * (len(table) > MAX_ROWS)


def _folded(title: str, html: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{escape(title)}</summary>{html}</details>"
