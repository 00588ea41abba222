"""The list of subcommands, and what happens around every one of them.

A subcommand is a function, whose docstring and annotations are its help. It imports heavy modules
only when it runs, so that `--help` and `theory` start quickly.
"""

import gc
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import bayes_fl
from bayes_fl.utils import (
    InputError,
    compiled_code_cache,
    is_data_free,
    keeping_compiled_code,
    refusing_what_does_not_fit,
    share_accelerator,
    terminating_as_ctrl_c,
)
from evaluation.cli import _benchmark, _distil, _infer, _problem, _runs
from evaluation.cli._output import print_any_text

app = typer.Typer(
    help="How well could anything learn this network from n samples, "
    "and how far off is your algorithm?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(bayes_fl.__version__)
        raise typer.Exit
    # A config or a plugin can bring in a user's code anywhere, and with it their data.
    context.with_resource(keeping_compiled_code(False))


class _KeepsCompiledCode(TyperCommand):
    """A command that runs no user's code but what its flags name. Without any, code is cached."""

    def invoke(self, context: Any) -> Any:
        with keeping_compiled_code(is_data_free(context.params)):
            return super().invoke(context)


class _ListsMethods(TyperCommand):
    """A command whose first argument is a method. Only a call for help reads the registry."""

    def format_help(self, *arguments: Any) -> None:
        from evaluation.registry import registry

        names = [name for name, method in registry().methods.items() if method.predicts]
        vars(self.params[0])["help"] = f"{', '.join(names)}, or package.module:Class."
        super().format_help(*arguments)


app.command()(_problem.theory)
app.command(cls=_KeepsCompiledCode)(_problem.tap)
app.command(cls=_KeepsCompiledCode)(_problem.sample)
app.command(cls=_KeepsCompiledCode)(_problem.width)
app.command(cls=_KeepsCompiledCode)(_infer.infer)
app.command(cls=_KeepsCompiledCode)(_distil.distil)
app.command()(_problem.export)
app.command(cls=_ListsMethods)(_problem.fit)
app.command()(_runs.run)
app.command()(_runs.report)
app.command()(_runs.table)
app.command()(_runs.merge)
app.command()(_benchmark.tasks)
app.command()(_benchmark.score)
app.command()(_benchmark.benchmark)
app.command()(_benchmark.leaderboard)
app.command()(_runs.presets)


# With Python's 700, a tenth of a short command goes into searching the libraries for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    """Run the command. Bad input exits with status 2 and one message, and a failed write with 1."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    print_any_text()
    share_accelerator()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with compiled_code_cache(), terminating_as_ctrl_c(), refusing_what_does_not_fit():
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else error
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
