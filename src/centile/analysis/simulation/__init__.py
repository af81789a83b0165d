"""Synthetic data: known truths, simulation studies, power, and a cohort to try things on."""
