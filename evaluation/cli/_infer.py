"""`bayes-fl infer`: the posterior of a network on a user's file."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_fl.likelihood import get_likelihood
from bayes_fl.utils import InputError, require_writable, write_atomically
from evaluation.cli._flags import (
    ACTIVATION_HELP,
    REMOVE_LINEAR_HELP,
    Budget,
    Checkpoint,
    Dtype,
    Json,
    PosteriorFile,
    Text,
    number,
    option,
    parsed,
    parsed_law,
)
from evaluation.cli._output import emit_result, resumable

if TYPE_CHECKING:
    import pandas as pd

    from bayes_fl.inference import Inference

_of_data = partial(option, panel="Data")
_of_model = partial(option, panel="Model")


def infer(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A CSV file with a header, or an .npz file with `X`."),
    ],
    width: Annotated[
        Text,
        number(
            "Units in the last hidden layer. Without it, the model has three GeLU layers of 24 "
            "units and a varying noise.",
            panel="Model",
        ),
    ] = None,
    inner: Annotated[
        Text, _of_model("Widths of hidden layers before the last, as in 32,32.")
    ] = None,
    varying_noise: Annotated[
        bool | None,
        _of_model("Let the noise depend on the inputs.", "--varying-noise/--constant-noise"),
    ] = None,
    target: Annotated[
        list[str] | None,
        _of_data(
            "The column to predict; may be repeated. In an .npz file, the array: default y.",
            metavar="COLUMN",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, _of_data("Leave it out; may be repeated.", metavar="COLUMN")
    ] = None,
    separator: Annotated[
        Text, _of_data("One of , ; | tab space. Default: what the file shows.")
    ] = None,
    decimal: Annotated[Text, _of_data("The decimal mark: a point (default) or a comma.")] = None,
    thousands: Annotated[
        Text, _of_data("The mark that groups thousands: one of . , ' space.")
    ] = None,
    row_labels: Annotated[
        bool,
        _of_data("Each row begins with a label that the header does not name.", "--row-labels"),
    ] = False,
    skip_lines: Annotated[int, _of_data("Lines above the header.", min=0)] = 0,
    activation: Annotated[Text, _of_model(f"{ACTIVATION_HELP} With --width: tanh2.")] = None,
    remove_linear: Annotated[bool, _of_model(REMOVE_LINEAR_HELP, "--remove-linear")] = False,
    readouts: Annotated[
        Text, _of_model("A list in square brackets, or a law such as power:1. Default: inferred.")
    ] = None,
    noise_var: Annotated[
        Text, number("Variance of the label noise. Default: inferred.", panel="Model")
    ] = None,
    likelihood: Annotated[
        str,
        _of_model(
            "gaussian; student-t:NU against outliers; logistic or sign for two classes; or softmax "
            "for any number of classes."
        ),
    ] = "gaussian",
    out: PosteriorFile = None,
    predict: Annotated[
        Path | None, option("Predict the rows of this file, which is laid out as DATA is.")
    ] = None,
    predictions: Annotated[Path | None, option("Write those predictions to this CSV file.")] = None,
    sampler: Annotated[
        Text,
        option("hmc, nuts or mclmc. Default: hmc, or mclmc with inner layers or a varying noise."),
    ] = None,
    start: Annotated[str, option("search or random.")] = "search",
    chains: Annotated[Text, number("Number of chains. Default 4.")] = None,
    min_ess: Annotated[Text, number("Smallest effective sample size. Default 100.")] = None,
    max_rhat: Annotated[Text, number("Largest R-hat. Default 1.05.")] = None,
    budget: Budget = None,
    max_draws: Annotated[Text, number("Most draws to keep of a chain. Default 500.")] = None,
    dtype: Dtype = None,
    seed: Annotated[Text, number("Sets the search and the chains. Default 0.")] = None,
    checkpoint: Checkpoint = None,
    as_json: Json = False,
) -> None:
    """Sample the posterior of a network on your own data."""
    from bayes_fl import inference

    # What is left at None has a default that depends on the width.
    of_layers: dict[str, Any] = {
        "activation": activation,
        "inner": inner,
        "varying_noise": varying_noise,
    }
    model = inference.Model(
        readouts=parsed_law(readouts),
        remove_linear=remove_linear,
        likelihood=likelihood,
        **of_layers,
        **parsed(width=width, noise_var=noise_var),
    )
    options = parsed(
        chains=chains,
        min_ess=min_ess,
        max_rhat=max_rhat,
        budget=budget,
        max_draws=max_draws,
        dtype=dtype,
        seed=seed,
    )
    if (predict is None) != (predictions is None):
        raise InputError("Give both --predict with the new rows, and --predictions to write to.")
    _require_different_files(read=[data, predict], written=[out, checkpoint, predictions])
    for path in filter(None, (out, predictions)):
        require_writable(path)

    layout: dict[str, Any] = {
        "decimal": decimal,
        "skip_lines": skip_lines,
        "separator": separator,
        "thousands": thousands,
        "row_labels": row_labels,
    }
    has_classes = get_likelihood(model.likelihood).has_classes
    X, y = inference.read_data(data, target, drop or (), has_classes=has_classes, **layout)
    new_rows = inference.read_new_rows(predict, X, **layout) if predict else None
    with resumable(checkpoint):
        result = inference.infer(
            model,
            X,
            y,
            sampler=sampler,
            start=start,
            checkpoint=checkpoint,
            progress=True,
            **options,
        )
    try:
        emit_result(as_json, result)
    finally:  # a closed pipe must not cost the run
        if out:
            result.save(out)
        if predictions:
            text = _predicted(result, new_rows).to_csv(index=False, lineterminator="\n")
            write_atomically(predictions, text.encode())


def _require_different_files(read: list[Path | None], written: list[Path | None]) -> None:
    sources = {path.expanduser().resolve() for path in read if path}
    files = [*sources, *(path.expanduser().resolve() for path in written if path)]
    if len(set(files)) < len(files):
        raise InputError("The data, --out, --checkpoint and --predictions must be different files.")


def _predicted(result: "Inference", rows: "pd.DataFrame") -> "pd.DataFrame":
    """Return each row's place in its file, its prediction, and an interval or probabilities.

    With several targets, each column's name ends in that of its target.
    """
    import pandas as pd

    table = rows.index.to_frame(index=False, name=rows.index.name or "row")
    endings = [f"_{name}" for name in result.targets_] if hasattr(result, "targets_") else [""]
    found = {"prediction": result.predict(rows)}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `predict` has given them
        if hasattr(result, "classes_"):
            names = [f"probability_{name}" for name in result.classes_]
            found |= dict(zip(names, result.predict_proba(rows).T, strict=True))
        else:
            found["low"], found["high"] = result.predict_interval(rows)
    columns = {
        name + ending: values[:, place] if ending else values
        for place, ending in enumerate(endings)
        for name, values in found.items()
    }
    return table.join(pd.DataFrame(columns))
