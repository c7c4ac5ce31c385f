"""Regression solvers, cross-validation folds, metrics, intervals and echo refinement."""
