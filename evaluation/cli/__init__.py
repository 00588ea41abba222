"""The `bayes-fl` command. `_commands.py` lists the subcommands."""

from evaluation.cli._commands import app, main
