"""Types and array helpers that all layers share."""
