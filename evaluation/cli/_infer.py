"""`bayes-fl infer`: the posterior of a network on a user's file."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import ACTIVATIONS
from bayes_fl.utils import InputError, require_writable, write_atomically
from evaluation.cli._flags import number, parsed, parsed_readouts
from evaluation.cli._output import Json, emit_result, resumable

if TYPE_CHECKING:
    import pandas as pd

    from bayes_fl.inference import Inference


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def infer(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A CSV file with a header, or an .npz file with `X`."),
    ],
    width: Annotated[str, number("Number of hidden units.", panel="Model")],
    target: Annotated[
        str | None,
        _option(
            "Data",
            "The column to predict. In an .npz file, the array: default y.",
            metavar="COLUMN",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, _option("Data", "Leave it out; may be repeated.", metavar="COLUMN")
    ] = None,
    separator: Annotated[
        str | None, _option("Data", "One of , ; | tab space. Default: what the file shows.")
    ] = None,
    decimal: Annotated[
        str | None, _option("Data", "The decimal mark: a point (default) or a comma.")
    ] = None,
    thousands: Annotated[
        str | None, _option("Data", "The mark that groups thousands: one of . , ' space.")
    ] = None,
    row_labels: Annotated[
        bool,
        _option(
            "Data", "Each row begins with a label that the header does not name.", "--row-labels"
        ),
    ] = False,
    skip_lines: Annotated[int, _option("Data", "Lines above the header.", min=0)] = 0,
    activation: Annotated[
        str,
        _option(
            "Model", f"{', '.join(ACTIVATIONS)}, hermite:c1:c2:..., or package.module:function."
        ),
    ] = "tanh2",
    remove_linear: Annotated[
        bool, _option("Model", "Remove the activation's linear part.", "--remove-linear")
    ] = False,
    readouts: Annotated[
        str | None,
        _option("Model", "A list in square brackets, or a law such as power:1. Default: inferred."),
    ] = None,
    noise_var: Annotated[
        str | None, number("Variance of the label noise. Default: inferred.", panel="Model")
    ] = None,
    likelihood: Annotated[
        str,
        _option(
            "Model", "gaussian; student-t:NU against outliers; or logistic or sign for two classes."
        ),
    ] = "gaussian",
    out: Annotated[
        Path | None, typer.Option(help="Save the posterior here, as netCDF for ArviZ.")
    ] = None,
    predict: Annotated[
        Path | None,
        typer.Option(help="Predict the rows of this file, which is laid out as DATA is."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Write those predictions to this CSV file.")
    ] = None,
    sampler: Annotated[str, typer.Option(help="hmc, nuts or mclmc.")] = "hmc",
    start: Annotated[str, typer.Option(help="search or random.")] = "search",
    chains: Annotated[
        str | None, number("Number of chains. Default 4, or 2 with --min-ess or --max-rhat.")
    ] = None,
    min_ess: Annotated[str | None, number("Smallest effective sample size. Default 100.")] = None,
    max_rhat: Annotated[str | None, number("Largest R-hat. Default 1.05.")] = None,
    budget: Annotated[
        str | None, number("Most gradients, over all chains. Default 20,000 to 400,000, by size.")
    ] = None,
    max_draws: Annotated[str | None, number("Most draws to keep of a chain. Default 500.")] = None,
    dtype: Annotated[
        str | None, typer.Option(help="float32 or float64. Default: what the noise needs.")
    ] = None,
    seed: Annotated[str | None, number("Sets the search and the chains. Default 0.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save progress to this file, and resume from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Sample the posterior of a network on your own data."""
    from bayes_fl import inference

    given = parsed_readouts(readouts)
    sizes = parsed(width=width, noise_var=noise_var)
    model = inference.Model(
        activation=activation,
        readouts=given,
        remove_linear=remove_linear,
        likelihood=likelihood,
        **sizes,
    )
    options = parsed(
        chains=chains,
        min_ess=min_ess,
        max_rhat=max_rhat,
        budget=budget,
        max_draws=max_draws,
        seed=seed,
    )
    if dtype:
        options["dtype"] = dtype
    if (predict is None) != (predictions is None):
        raise InputError("Give both --predict with the new rows, and --predictions to write to.")
    _require_different_files(read=[data, predict], written=[out, checkpoint, predictions])
    for path in filter(None, (out, predictions)):
        require_writable(path)
    layout: dict[str, Any] = {
        "separator": separator,
        "thousands": thousands,
        "row_labels": row_labels,
    }
    has_classes = get_likelihood(model.likelihood).has_classes
    X, y = inference.read_data(
        data, target, drop or (), decimal, skip_lines, has_classes=has_classes, **layout
    )
    new_rows = (
        inference.read_new_rows(predict, X, decimal, skip_lines, **layout) if predict else None
    )
    with resumable(checkpoint):
        result = inference.infer(
            model,
            X,
            y,
            start=start,
            progress=True,
            checkpoint=checkpoint,
            sampler=sampler,
            **options,
        )
    try:
        emit_result(as_json, result, result.describe())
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
    """Return each row's place in its file, its prediction, and an interval or probabilities."""
    table = rows.index.to_frame(index=False, name=rows.index.name or "row")
    table["prediction"] = result.predict(rows)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `predict` has given them
        if hasattr(result, "classes_"):
            table[[f"probability_{name}" for name in result.classes_]] = result.predict_proba(rows)
        else:
            table["low"], table["high"] = result.predict_interval(rows)
    return table
