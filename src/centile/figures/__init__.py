"""Figures, drawn from plain tables. Matplotlib is imported only when one is drawn."""
