"""Judging data and models."""
