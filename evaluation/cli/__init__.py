"""The `bayes-fl` command."""

from evaluation.cli._commands import app, main
