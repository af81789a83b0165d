"""Pages about a model, a cohort or a person."""
