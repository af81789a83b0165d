"""The class of every figure. It has a file of its own because Matplotlib is slow to load."""

from matplotlib.figure import Figure

from centile.reports.notebook import for_screen


class InlineFigure(Figure):
    """A notebook shows a plain Figure as a picture only once pyplot has been used."""

    def _repr_png_(self) -> tuple[str, dict[str, int]]:
        data, width = for_screen(self)
        return data, {"width": width}
