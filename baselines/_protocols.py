"""The settings of gradient descent, and the named sets of them."""

from dataclasses import dataclass, replace
from typing import Any

from bayes_fl._checks import InputError, choice, flag, positive, real, whole


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The estimators document each field."""

    learning_rate: float
    epochs: int
    batch_size: int | float | str
    schedule: str
    weight_decay: float
    adaptive_decay: float
    normalize_rows: str
    validation_fraction: float
    patience: int
    train_readouts: bool = True
    momentum: float = 0.9
    row_init: str
    readout_init: str
    shuffle: bool
    standardize: bool

    def __post_init__(self) -> None:
        vars(self).update(
            learning_rate=positive("learning_rate", self.learning_rate),
            epochs=whole("epochs", self.epochs, 1, 10**8),
            batch_size=_batch_size(self.batch_size),
            schedule=choice("schedule", self.schedule, ("constant", "cosine", "linear")),
            weight_decay=positive("weight_decay", self.weight_decay, or_zero=True),
            adaptive_decay=positive("adaptive_decay", self.adaptive_decay, or_zero=True),
            normalize_rows=choice("normalize_rows", self.normalize_rows, ("step", "epoch", "never")),
            patience=whole("patience", self.patience, 0),
            row_init=choice("row_init", self.row_init, ("sphere", "small")),
            readout_init=choice("readout_init", self.readout_init, ("zero", "equal")),
        )
        for name in ("train_readouts", "shuffle", "standardize"):
            flag(name, getattr(self, name))
        for name in ("validation_fraction", "momentum"):
            if not 0 <= real(name, getattr(self, name)) < 1:
                raise InputError(f"{name} must be at least 0 and under 1, not {getattr(self, name)!r}.")
        if not self.train_readouts and self.readout_init == "zero":
            raise InputError("Readouts that start at zero must be trained. Use readout_init='equal'.")


def _batch_size(given: Any) -> int | float | str:
    if isinstance(given, str):
        return choice("batch_size", given, ("auto", "full"))
    if isinstance(given, float) and given == 1:
        raise InputError("batch_size 1.0 is ambiguous. Write 'full' for all the samples, or 1 for one.")
    return float(given) if positive("batch_size", given) < 1 else whole("batch_size", given)


_DEFAULT = Protocol(
    learning_rate=0.01,
    epochs=500,
    batch_size="auto",
    schedule="cosine",
    weight_decay=0.0,
    adaptive_decay=0.06,
    normalize_rows="never",
    validation_fraction=0.05,
    patience=0,
    row_init="sphere",
    readout_init="zero",
    shuffle=True,
    standardize=True,
)
# Nguyen and Barbier, arXiv:2605.10395.
_PAPER = Protocol(
    learning_rate=0.003,
    epochs=10_000,
    batch_size=1 / 3,
    schedule="constant",
    weight_decay=0.0,
    adaptive_decay=0.0,
    normalize_rows="epoch",
    validation_fraction=0.0,
    patience=0,
    row_init="small",
    readout_init="zero",
    shuffle=False,
    standardize=False,
)


def resolve_protocol(optimizer: str, name: str, given: dict[str, Any], curvature: float) -> Protocol:
    """The named protocol, with each setting in `given` that is not None in place of its own."""
    name = choice("protocol", name, ("default", "paper"))
    settings: dict[str, Any] = {}
    if (optimizer, name) == ("sgd", "default"):
        settings["learning_rate"] = min(1.0, 0.5 / curvature)  # E s'^2 sets the largest stable rate
    if given.get("train_readouts") is False:
        settings["readout_init"] = "equal"
    settings |= {key: value for key, value in given.items() if value is not None}
    return replace(_PAPER if name == "paper" else _DEFAULT, **settings)
