"""Feature vectors computed from the waveforms of clicks."""
