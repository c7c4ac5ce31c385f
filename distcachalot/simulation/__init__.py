"""Simulated surveys: the click source, dives, and the audio that hydrophones receive."""
