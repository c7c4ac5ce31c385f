"""Every use of a private interface of a dependency, each with a version check."""
