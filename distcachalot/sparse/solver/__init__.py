"""The vectorized active-set solver of the Lasso."""
