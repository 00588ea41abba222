"""The command `distil`."""

from pathlib import Path
from typing import Annotated

import typer

import evaluation
from evaluation.cli._flags import Json, Text, number, option, parsed
from evaluation.cli._output import emit_result, resumable_cells


def distil(
    model: Annotated[
        str, typer.Argument(help="The teacher: an .npz or .safetensors file, or module:object.")
    ],
    inputs: Annotated[
        Path, option("Rows that the teacher takes: a .npy, .npz or CSV file.", metavar="FILE")
    ],
    target_error: Annotated[str, number("The error to reach, as a share of the variance.")],
    out: Annotated[Path, option("The folder for the student and the report.", metavar="DIR")],
    activation: Annotated[Text, option("The teacher's, unless its file names it.")] = None,
    queries: Annotated[str, option("Ask about your rows, or about gaussian ones.")] = "rows",
    max_queries: Annotated[Text, number("The most queries to try. Default: all rows.")] = None,
    max_width: Annotated[Text, number("The most units in a hidden layer. Default 256.")] = None,
    repeats: Annotated[Text, number("Sets of queries that must all suffice. Default 3.")] = None,
    max_seconds: Annotated[Text, number("Begin no fit after this time.")] = None,
    seed: Annotated[Text, number("Picks the held-out rows and the queries. Default 0.")] = None,
    as_json: Json = False,
) -> None:
    """Find how many queries and units a student of a trained network needs, and write one."""
    numbers = parsed(
        target_error=target_error,
        max_queries=max_queries,
        max_width=max_width,
        repeats=repeats,
        max_seconds=max_seconds,
        seed=seed,
    )
    with resumable_cells():
        result = evaluation.distil(
            model, inputs, out=out, activation=activation, queries=queries, **numbers
        )
    emit_result(as_json, result)
