"""Impulse detection, echo classification, click extraction and echograms."""
