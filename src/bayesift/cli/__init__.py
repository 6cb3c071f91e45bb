"""The command line, with its file reading."""

from bayesift.cli.app import main

__all__ = ["main"]
