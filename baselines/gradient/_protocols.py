"""The settings of gradient descent, and the named sets of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from baselines.gradient._epochs import Plan
from bayes_fl.utils import InputError, checked, choice, flag, positive, real, whole


def _batch_size(what: str, given: Any) -> int | float | str:
    if isinstance(given, str):
        return choice(what, given, ("auto", "full"))
    if isinstance(given, float) and given == 1:
        raise InputError(
            "batch_size 1.0 is ambiguous. Write 'full' for all the samples, or 1 for one."
        )
    return float(given) if positive(what, given) < 1 else whole(what, given)


def _fraction(what: str, given: Any) -> float:
    if not 0 <= real(what, given) < 1:
        raise InputError(f"{what} must be at least 0 and under 1, not {given!r}.")
    return given


@dataclass(frozen=True, kw_only=True)
class TrainingProtocol:
    """The estimators document each field."""

    learning_rate: float = checked(positive)
    epochs: int = checked(whole, 1, 10**8)
    batch_size: int | float | str = checked(_batch_size)
    schedule: str = checked(choice, ("constant", "cosine", "linear"))
    weight_decay: float = checked(positive, or_zero=True)
    adaptive_decay: float = checked(positive, or_zero=True)
    normalize_rows: str = checked(choice, ("step", "epoch", "never"))
    validation_fraction: float = checked(_fraction)
    patience: int = checked(whole, 0)
    train_readouts: bool = checked(flag, default=True)
    momentum: float = checked(_fraction, default=0.9)
    row_init: str = checked(choice, ("sphere", "small"))
    readout_init: str = checked(choice, ("zero", "equal"))
    shuffle: bool = checked(flag)
    standardize: bool = checked(flag)

    def __post_init__(self) -> None:
        if not self.train_readouts and self.readout_init == "zero":
            raise InputError(
                "Readouts that start at zero must be trained. Use readout_init='equal'."
            )


_DEFAULT = TrainingProtocol(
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
_PAPER = TrainingProtocol(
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


def protocol_name(given: str) -> str:
    return choice("protocol", given, ("default", "paper"))


def resolve_protocol(name: str, given: dict[str, Any], usual: dict[str, Any]) -> TrainingProtocol:
    """Return the named protocol, changed by the optimiser's `usual` settings and the `given` ones.

    A setting of None changes nothing.
    """
    settings = {key: value for key, value in usual.items() if value is not None}
    if given.get("train_readouts") is False:
        settings["readout_init"] = "equal"
    settings |= {key: value for key, value in given.items() if value is not None}
    return replace(_PAPER if protocol_name(name) == "paper" else _DEFAULT, **settings)


def plan_for(protocol: TrainingProtocol, n: int, d: int, seed: int = 0) -> Plan:
    """Return the numbers with which the loop trains on n samples of dimension d."""
    samples = max(1, n - math.ceil(protocol.validation_fraction * n))
    batches = math.ceil(samples / _wanted_batch(protocol.batch_size, samples))
    size = math.ceil(samples / batches)  # no short last batch, whose gradient would be mostly noise
    return Plan(
        samples=np.int32(samples),
        batch_size=np.int32(size),
        batches=np.int32(math.ceil(samples / size)),
        epochs=np.int32(protocol.epochs),
        learning_rate=np.float32(protocol.learning_rate),
        momentum=np.float32(protocol.momentum),
        weight_decay=np.float32(protocol.weight_decay),
        adaptive_decay=np.float32(protocol.adaptive_decay * math.sqrt(d / samples)),
        seed=np.int32(seed),
    )


def _wanted_batch(setting: int | float | str, samples: int) -> int:
    if setting == "auto":  # about 40 batches
        return 256 * max(1, round(samples / 256 / 40))
    if isinstance(setting, float):
        return math.ceil(setting * samples - 1e-9)
    return setting if isinstance(setting, int) else samples
