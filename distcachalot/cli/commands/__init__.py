"""The arguments and help of each command. `main` reads their `verbose` parameter."""

from distcachalot.cli.application import app
from distcachalot.cli.commands import clicks, estimates, models, setup

__all__ = ["app", "clicks", "estimates", "models", "setup"]
