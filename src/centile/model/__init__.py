"""The fitted model: fitting, scores, curves, new sites, change, guards and its file."""
