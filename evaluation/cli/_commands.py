"""The `bayes-fl` command. Each subcommand imports what it needs, so that help and theory start quickly."""

import sys
import warnings
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import bayes_fl
from bayes_fl.teacher import AnyProblem, Problem
from bayes_fl.theory import theory_or_none
from bayes_fl.utils import (
    InputError,
    choice,
    compiled_code_cache,
    is_data_free,
    keeping_compiled_code,
    refusing_what_does_not_fit,
    require_writable,
    share_accelerator,
    terminating_as_ctrl_c,
)
from evaluation.cli._benchmark import benchmark, leaderboard, score, tasks
from evaluation.cli._display import (
    beside_theory,
    describe_fit,
    describe_plan,
)
from evaluation.cli._export import export
from evaluation.cli._flags import (
    Jobs,
    MethodSettings,
    Scheduler,
    number,
    parsed,
    parsed_readouts,
    parsed_settings,
    takes_problem,
)
from evaluation.cli._infer import infer
from evaluation.cli._merge import merge
from evaluation.cli._output import (
    Json,
    emit,
    emit_result,
    print_any_text,
    resumable,
    resumable_cells,
)
from evaluation.cli._table import table
from evaluation.config import parse_toml

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
_MOST_MESSAGES = 10
_STUDENT = "A mismatched student (by default, each setting is the teacher's)"


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """How well could anything learn this network from n samples, and how far off is your algorithm?"""
    if version:
        print(bayes_fl.__version__)
        raise typer.Exit
    # A config or a plugin can bring in a user's code anywhere, and with it their data.
    context.with_resource(keeping_compiled_code(False))


class _KeepsCompiledCode(TyperCommand):
    """A command that runs no code of a user's but what its flags name. Without any, its code is cached."""

    def invoke(self, context: Any) -> Any:
        with keeping_compiled_code(is_data_free(context.params)):
            return super().invoke(context)


@app.command()
@takes_problem
def theory(
    problem: Problem,
    target_error: Annotated[
        str | None, number("In place of --n: find the least n with this error.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict the Bayes-optimal error, k_c and the overlaps, or the samples that an error needs."""
    target = parsed(target_error=target_error)
    solved = bayes_fl.solve_theory(problem, **target)
    needed = {"n": solved.problem.n} | target if target else {}
    lines = {}
    if target:
        lines["samples needed"] = (
            f"n = {solved.problem.n:,}, for an error of {target['target_error']:g}"
        )
    emit(as_json, needed | solved.summary(), solved.describe(lines))


@app.command(cls=_KeepsCompiledCode)
@takes_problem
def tap(problem: Problem, as_json: Json = False) -> None:
    """Find this instance's optimal error and k_c without sampling."""
    solved = bayes_fl.solve_tap(problem, progress=True)
    emit_result(as_json, solved, beside_theory(solved, theory_or_none(problem)))


@app.command(cls=_KeepsCompiledCode)
@takes_problem
def sample(
    problem: Problem,
    sampler: Annotated[str, typer.Option(help="hmc, nuts or mclmc (the fastest).")] = "hmc",
    start: Annotated[
        str | None,
        typer.Option(
            help="both (default), or for a few long chains tap, guided, teacher or random."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the posterior here, as netCDF for ArviZ.")
    ] = None,
    chains: Annotated[
        str | None, number("Number of chains. From two sides 8 by default, and at least 6.")
    ] = None,
    rtol: Annotated[
        str | None, number("Relative standard error to aim for. Default 0.01 to 0.025.")
    ] = None,
    min_ess: Annotated[str | None, number("Run on to this bulk and tail ESS (20 or more).")] = None,
    max_rhat: Annotated[str | None, number("Run on to this R-hat (1.05 or less).")] = None,
    budget: Annotated[
        str | None, number("Most gradients, over all chains. Default 20,000 to 400,000, by size.")
    ] = None,
    step_size: Annotated[str | None, number("Fix the step size instead of tuning it.")] = None,
    dtype: Annotated[
        str | None, typer.Option(help="float32 or float64. Default: by the noise.")
    ] = None,
    swaps: Annotated[
        bool | None,
        typer.Option(help="Exact moves that swap rows. Default: from both, tap or random."),
    ] = None,
    collapse_tail: Annotated[
        bool, typer.Option("--collapse-tail", help="Approximate weak features by noise.")
    ] = False,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Save every recorded draw's weights.")
    ] = False,
    pointwise: Annotated[
        bool, typer.Option("--pointwise", help="Save the groups for az.loo and az.compare.")
    ] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save progress to this file, and resume from it.")
    ] = None,
    student_width: Annotated[str | None, number("Its number of units.", panel=_STUDENT)] = None,
    student_activation: Annotated[
        str | None, typer.Option(help="As --activation.", rich_help_panel=_STUDENT)
    ] = None,
    student_readouts: Annotated[
        str | None, typer.Option(help="A law or a list.", rich_help_panel=_STUDENT)
    ] = None,
    student_noise_var: Annotated[
        str | None, number("The noise variance that it assumes.", panel=_STUDENT)
    ] = None,
    student_likelihood: Annotated[
        str | None, typer.Option(help="As --likelihood.", rich_help_panel=_STUDENT)
    ] = None,
    as_json: Json = False,
) -> None:
    """Sample the posterior until the interval for its error can be trusted."""
    options = parsed(
        chains=chains,
        rtol=rtol,
        min_ess=min_ess,
        max_rhat=max_rhat,
        budget=budget,
        step_size=step_size,
    )
    options.update(
        sampler=sampler,
        start=start,
        dtype=dtype,
        collapse_tail=collapse_tail,
        keep_weights=keep_weights,
    )
    options |= parsed(width=student_width, noise_var=student_noise_var)
    options.update(
        activation=student_activation,
        readouts=parsed_readouts(student_readouts),
        pointwise=pointwise,
    )
    options.update(likelihood=student_likelihood)
    if out:
        require_writable(out)
    with resumable(checkpoint):
        posterior = bayes_fl.sample(
            problem, progress=True, checkpoint=checkpoint, swaps=swaps, **options
        )
    emit_result(as_json, posterior, beside_theory(posterior, theory_or_none(problem)))
    if out:
        posterior.save(out)


@app.command(cls=_KeepsCompiledCode)
@takes_problem
def width(
    problem: Problem,
    tolerance: Annotated[
        str | None, number("Stop at this standard error of the mean count. Default 0.4.")
    ] = None,
    budget: Annotated[
        str | None, number("Most gradients, over all chains. Default 60,000 to 300,000.")
    ] = None,
    dwell: Annotated[
        str | None, number("Draws in each window. Default 16; dense readouts need about 64.")
    ] = None,
    sampler: Annotated[str, typer.Option(help="mclmc or hmc.")] = "mclmc",
    dtype: Annotated[
        str | None, typer.Option(help="float32 or float64. Default: by the noise.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure k_c from free energies, with no use of the theory."""
    options = parsed(tolerance=tolerance, budget=budget, dwell=dwell) | (
        {"dtype": dtype} if dtype else {}
    )
    found = bayes_fl.measure_width(problem, progress=True, sampler=sampler, **options)
    emit_result(as_json, found, beside_theory(found, theory_or_none(problem)))


app.command(cls=_KeepsCompiledCode)(infer)
app.command()(export)


class _ListsMethods(TyperCommand):
    """Reads the registry only if this command's help is asked for."""

    def format_help(self, *arguments: Any) -> None:
        from evaluation.registry import registry

        names = [name for name, method in registry().methods.items() if method.predicts]
        vars(self.params[0])["help"] = f"{', '.join(names)}, or package.module:Class."
        super().format_help(*arguments)


@app.command(cls=_ListsMethods)
@takes_problem
def fit(
    problem: AnyProblem,
    method: str,
    settings: MethodSettings = None,
    optimum: Annotated[
        str, typer.Option(help="What the ratio divides by: auto, theory, tap or sampled.")
    ] = "auto",
    reference: Annotated[
        bool, typer.Option(help="Compute this instance's own optimum, by TAP or by sampling.")
    ] = True,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save an online pass to this file, and resume from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit one method and compare it with the optimum. Its settings go as in `--set width=20`."""
    from evaluation.config import OPTIMA
    from evaluation.sweep import fit_one

    given = parsed_settings(settings)
    with (
        redirect_stdout(sys.stderr),
        resumable(checkpoint) if checkpoint or given.get("online") else nullcontext(),
    ):
        row = fit_one(
            problem, method, given, choice("optimum", optimum, OPTIMA), reference, checkpoint
        )
    if row["status"] != "ok":
        if ":" in method:  # the fault is likely in the user's own code
            print(row["traceback"], file=sys.stderr)
        print(f"{row['label']} failed: {row['message']}", file=sys.stderr)
        raise typer.Exit(2 if row["message"].startswith(InputError.__name__) else 1)
    emit(as_json, row, describe_fit(row))


@app.command()
def run(
    config: Annotated[
        str, typer.Argument(metavar="PRESET|FILE.toml", help="See `bayes-fl presets`.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The run's folder; required, unless it is a dry run. Running again resumes it."
        ),
    ] = None,
    scale: Annotated[
        str | None, typer.Option(help="Apply one of the config's scales, such as `paper`.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Compute only part I of N, counting from 1.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells with estimated time and memory.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a preset or a config into results.csv, figures and report.html."""
    from evaluation.report import write_report
    from evaluation.store import Store
    from evaluation.sweep import execute, list_cells, make_plan, require_own_folder

    store = Store(out) if out else None
    plan = make_plan(config, store, scale, jobs, scheduler, shard)
    if dry_run:
        listed = list_cells(plan)
        return emit(as_json, listed, describe_plan(listed))
    if store is None:
        raise InputError("Give the run's folder with --out DIR.")
    with resumable_cells():
        failed, unstored = execute(plan, store, scheduler, progress=True)
    if unstored:
        with suppress(OSError):
            write_report(store.folder)
        raise OSError(unstored)
    require_own_folder(plan, store)
    report(store.folder, as_json)
    if failed:
        raise typer.Exit(1)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Write the table, figures and report again from a run's folder, finished or not."""
    from evaluation.report import instance_names, write_report
    from evaluation.store import load_results

    path, rows = write_report(folder), load_results(folder)
    counts = {
        status: int((rows["status"] == status).sum()) for status in ("ok", "failed", "pending")
    }
    counts["unconverged"] = int(rows["converged"].eq(False).sum())
    flagged = rows.assign(instance=instance_names(rows))[rows["message"].notna()]
    for row in flagged.head(_MOST_MESSAGES).itertuples():
        print(f"{row.label} at {row.instance}: {row.message}", file=sys.stderr)
    if len(flagged) > _MOST_MESSAGES:
        print(
            f"And {len(flagged) - _MOST_MESSAGES} more, in the column `message` of results.csv.",
            file=sys.stderr,
        )
    if counts["failed"]:
        print("The report has the tracebacks.", file=sys.stderr)
    text = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    emit(as_json, counts | {"report": str(path)}, f"Cells: {text}. Report: {path}")


app.command()(table)
app.command()(merge)
app.command()(tasks)
app.command()(score)
app.command()(benchmark)
app.command()(leaderboard)


@app.command()
def presets(
    name: Annotated[
        str | None, typer.Argument(help="Print this preset's TOML, to copy and edit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the presets."""
    from evaluation.config import presets as preset_texts

    texts = preset_texts()
    if name:
        text = texts[choice("preset", name, texts)]
        return emit(as_json, parse_toml(text), text.rstrip())
    described = {name: parse_toml(text)["description"] for name, text in texts.items()}
    emit(as_json, described, "\n".join(f"{name:17}{text}" for name, text in described.items()))


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    print_any_text()
    share_accelerator()
    try:
        with compiled_code_cache(), terminating_as_ctrl_c(), refusing_what_does_not_fit():
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}",
            file=sys.stderr,
        )
        sys.exit(1)
