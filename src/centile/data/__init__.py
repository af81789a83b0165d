"""From files and tables to arrays: readers, writers, column roles and covariates."""
