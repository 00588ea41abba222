"""`bayes-fl export`: an instance as plain arrays, for any other program."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from bayes_fl.model import as_stack
from bayes_fl.teacher import Problem
from bayes_fl.utils import InputError, replacing, require_writable
from evaluation.cli._flags import takes_problem
from evaluation.cli._output import Json, emit

FORMAT_VERSION = 1


@takes_problem
def export(
    problem: Problem,
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    as_json: Json = False,
) -> None:
    """Write an instance's X and y, and its teacher's rows and readouts, as NumPy arrays."""
    if out.suffix.lower() != ".npz":
        raise InputError(f"--out must name an .npz file, not {str(out)!r}.")
    require_writable(out)
    teacher, X, y = problem.draw()
    stack = as_stack(teacher)
    arrays = {"X": X, "y": y, "rows": stack.last.rows, "readouts": teacher.readouts}
    arrays |= {f"inner_{number}": rows for number, rows in enumerate(stack.inner, start=1)}
    scalars: dict[str, Any] = {"slope": teacher.activation.slope}
    if stack.likelihood.has_classes:
        scalars["intercept"] = stack.last.intercept
    if stack.inner:
        scalars |= {
            "inner_mean": teacher.activation.hermite[0],
            "inner_sd": np.sqrt(teacher.activation.variance),
        }
    with replacing(out) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            allow_pickle=False,
            **arrays,
            **scalars,
            problem=json.dumps(problem.settings()),
            format_version=FORMAT_VERSION,
        )
    shapes = {name: values.shape for name, values in arrays.items()}
    text = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    emit(as_json, {"out": str(out), "shapes": shapes}, f"Wrote {out}: {text}.")
