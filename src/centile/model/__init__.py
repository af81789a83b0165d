"""The fitted model: fit, score, curves, describe, save and load."""
