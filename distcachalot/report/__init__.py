"""Figures, the HTML report and the dashboard page."""
