"""Everything that changes during a run, and its checkpoint file."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.formats import DamagedArchiveError, read_archive, upgrade_chains, write_archive
from bayes_fl.mcmc._kernels import Chain
from bayes_fl.mcmc._tuning import Tuning
from bayes_fl.utils import InputError

_COUNTS = ("draws", "gradients", "seconds")
_TRACES = ("trace", "reservoir")
_EXTRAS = "extras/"


@dataclass
class Trace:
    """Arrays of shape (chain, draw, ...) for every `stride`-th draw, in bounded memory.

    When they outgrow `capacity`, every other draw is dropped and the stride doubles.
    """

    capacity: int
    stride: int = 1
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def wants(self, numbers: np.ndarray) -> np.ndarray:
        """Return whether each of these draws is one to keep."""
        return numbers % self.stride == 0

    def extend(self, numbers: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
        """Add the draws with these `numbers`, all of which the trace `wants`."""
        self.numbers = np.append(self.numbers, numbers)
        for name, values in arrays.items():
            earlier = self.arrays.get(name, values[:, :0])
            self.arrays[name] = np.concatenate([earlier, values], axis=1)
        while self.numbers.size > self.capacity:
            self.stride *= 2
            self._keep(self.wants(self.numbers))

    def place_of(self, number: int) -> int:
        """Return the index of the first draw from `number` on, or else of the latest draw."""
        return min(int(np.searchsorted(self.numbers, number)), self.numbers.size - 1)

    def discard_before(self, number: int) -> None:
        """Drop the burn-in. The latest draw stays in any case, so that there is always a result."""
        self._keep(slice(self.place_of(number), None))

    def _keep(self, chosen: np.ndarray | slice) -> None:
        self.numbers = self.numbers[chosen]
        self.arrays = {name: values[:, chosen] for name, values in self.arrays.items()}


@dataclass
class RunState:
    """What `run_chains` returns, and can go on from."""

    chains: list[Chain]
    tuning: Tuning
    trace: Trace  # observables and sampler statistics
    reservoir: Trace  # a few whole records, for predictions
    draws: int = 0  # of each chain
    gradients: int = 0  # of all chains
    seconds: float = 0.0  # over all resumptions

    @property
    def dimension(self) -> int:
        """The number of coordinates of a position."""
        return self.chains[0].position.size


class CheckpointError(InputError):
    """The file is damaged, or belongs to another run."""


class Checkpoint(NamedTuple):
    """Where a run is saved, and what is saved beside its state.

    Attributes:
        identity: The JSON values that must be equal for a later run to continue this one.
        shown_as: The names that a refusal gives to keys of the identity.
        extras: Arrays that the caller needs to continue, and would rather not compute again.
    """

    path: Path
    identity: dict[str, Any]
    shown_as: Mapping[str, str] = {}
    extras: Mapping[str, np.ndarray] = {}


def save_checkpoint(checkpoint: Checkpoint, state: RunState) -> None:
    """Write the file. A failure is only a warning, since the run itself is unharmed."""
    header = {"identity": checkpoint.identity, "tuning": state.tuning._asdict()}
    header |= {name: getattr(state, name) for name in _COUNTS}
    arrays = {_EXTRAS + name: values for name, values in checkpoint.extras.items()}
    for name in Chain._fields:
        arrays[f"chains/{name}"] = np.array([getattr(chain, name) for chain in state.chains])
    for name in _TRACES:
        trace = getattr(state, name)
        header[name] = {
            "capacity": trace.capacity,
            "stride": trace.stride,
            "arrays": [*trace.arrays],
        }
        arrays[name] = trace.numbers
        arrays |= {f"{name}/{key}": values for key, values in trace.arrays.items()}
    try:
        write_archive(checkpoint.path, header, arrays)
    except OSError as error:
        message = f"Cannot write the checkpoint {checkpoint.path}: {error.strerror}."
        warnings.warn(message, stacklevel=2)


def stored_checkpoint(path: Path | None) -> Checkpoint | None:
    """Return what the run in this file was given, or None if there is no file."""
    if path is None or not path.exists():
        return None
    header, arrays = _read(path)
    names = [name for name in arrays if name.startswith(_EXTRAS)]
    extras = {name.removeprefix(_EXTRAS): arrays[name] for name in names}
    return Checkpoint(path, header["identity"], extras=extras)


def load_checkpoint(checkpoint: Checkpoint) -> RunState | None:
    """Return the stored state, or None if there is no file. A file of another run is refused."""
    if not checkpoint.path.exists():
        return None
    header, arrays = _read(checkpoint.path)
    _require_same_run(checkpoint, header)

    def trace(name: str) -> Trace:
        stored = header[name]
        values = {key: arrays[f"{name}/{key}"] for key in stored["arrays"]}
        return Trace(stored["capacity"], stored["stride"], arrays[name], values)

    parts = [arrays[f"chains/{name}"] for name in Chain._fields]
    return RunState(
        chains=[Chain(*own) for own in zip(*parts, strict=True)],
        tuning=Tuning(**header["tuning"]),
        trace=trace("trace"),
        reservoir=trace("reservoir"),
        **{name: header[name] for name in _COUNTS},
    )


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    advice = "Delete it or choose another name."
    try:
        header, arrays = read_archive(path)
    except DamagedArchiveError as error:
        raise CheckpointError(f"{path} is not a readable checkpoint. {advice}") from error
    if "identity" not in header:
        raise CheckpointError(f"{path} is not a checkpoint of chains. {advice}")
    upgrade_chains(header, arrays)
    return header, arrays


def _require_same_run(checkpoint: Checkpoint, header: dict[str, Any]) -> None:
    wanted = checkpoint.identity
    stored = header["identity"]
    compared = [name for name in wanted | stored if name not in header.get("unrecorded", ())]
    differing = [name for name in compared if wanted.get(name) != stored.get(name)]
    # What both runs have says most. Another kind of run differs in nearly every other key too.
    telling = [name for name in differing if name in wanted and name in stored] or differing
    if telling:
        shown = ", ".join(dict.fromkeys(checkpoint.shown_as.get(name, name) for name in telling))
        raise CheckpointError(f"The checkpoint {checkpoint.path} is of a run with another {shown}.")
