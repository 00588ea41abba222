"""The settings that a study's student shares with its theory, so that by default the two describe the same run."""

from dataclasses import dataclass

NEURON = "gegenbauer:1:1"  # of the mean-field network


@dataclass(frozen=True, kw_only=True)
class DescentSettings:
    activation: str = "gelu"
    loss: str = "huber"
    huber: float = 1.0
    learning_rate: float = 1.5
    init_norm: float = 1.0


@dataclass(frozen=True, kw_only=True)
class GiantStepSettings:
    width: int = 400
    ridge: float = 0.01
    activation: str = "relu"
