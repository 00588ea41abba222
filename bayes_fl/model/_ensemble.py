"""The mean of several networks, such as a posterior's draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model._network import AnyNetwork, BoundArchitecture, Network
from bayes_fl.model._unit_sums import UnitSum


@dataclass(frozen=True, eq=False)
class Ensemble(AnyNetwork):
    """It predicts the mean of what its `members` predict, and names no directions."""

    members: Sequence[AnyNetwork] = field(repr=False)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.members[0].input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.members[0].output_shape

    @property
    def rows(self) -> np.ndarray:
        return np.empty((0, self.input_shape[-1]))

    def output(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(sum(member.output(X) for member in self.members)) / len(self.members)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(sum(member.predict(X) for member in self.members)) / len(self.members)


def average(networks: Sequence[Any]) -> Any:
    """Return the network that predicts the mean of these. For one layer it is a wide one."""
    first = networks[0]
    if isinstance(first.architecture, UnitSum) and first.likelihood.mean_is_output:
        return _wide_unit_sum(networks)
    if not isinstance(first, Network):
        return Ensemble(networks)
    return Network(
        rows=np.vstack([one.rows for one in networks]),
        readouts=np.concatenate([one.readouts for one in networks]) / len(networks),
        activation=first.activation,
        linear=np.mean([one.linear for one in networks], axis=0),
        intercept=np.mean([one.intercept for one in networks], axis=0),
        biases=None if first.biases is None else np.concatenate([one.biases for one in networks]),
    )


def _wide_unit_sum(networks: Sequence[BoundArchitecture]) -> BoundArchitecture:
    narrow: Any = networks[0].architecture
    readouts = np.concatenate([narrow.readouts_of(one.weights) for one in networks])
    weights = {name: np.vstack([one.weights[name] for one in networks]) for name in narrow.matrices}
    weights["readouts"] = readouts / len(networks)
    wide = replace(narrow, k=readouts.size, readouts=None)
    return replace(networks[0], architecture=wide, weights=weights)
