"""Everything that changes during a run, and its checkpoint file."""

import json
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.mcmc._kernels import Chain
from bayes_fl.mcmc._trace import Trace
from bayes_fl.mcmc._tuning import Tuning
from bayes_fl.utils import InputError, replacing, require_version

FORMAT_VERSION = 1
_COUNTS = ("draws", "gradients", "seconds")
_TRACES = ("trace", "reservoir")
_EXTRAS = "extras/"


class CheckpointError(InputError):
    """The file is damaged, or belongs to another run."""


@dataclass
class RunState:
    chains: list[Chain]
    tuning: Tuning
    trace: Trace  # observables and sampler statistics
    reservoir: Trace  # a few whole records, for predictions
    draws: int = 0  # of each chain
    gradients: int = 0  # of all chains
    seconds: float = 0.0  # over all resumptions

    @property
    def dimension(self) -> int:
        return self.chains[0].position.size


class Checkpoint(NamedTuple):
    path: Path
    identity: dict[
        str, object
    ]  # whatever must be equal for a later run to continue this one; a key may be new
    shown_as: Mapping[str, str] = {}  # the names that a refusal gives to keys of the identity
    extras: Mapping[
        str, np.ndarray
    ] = {}  # whatever else the caller needs to continue, and would rather not recompute


def save_checkpoint(checkpoint: Checkpoint, state: RunState) -> None:
    path, identity, _, extras = checkpoint
    arrays = {
        f"chains/{name}": np.array([getattr(c, name) for c in state.chains])
        for name in Chain._fields
    }
    arrays |= {_EXTRAS + name: values for name, values in extras.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "identity": identity,
        "tuning": state.tuning._asdict(),
    }
    header |= {name: getattr(state, name) for name in _COUNTS}
    for name in _TRACES:
        trace = getattr(state, name)
        header[name] = {
            "capacity": trace.capacity,
            "stride": trace.stride,
            "arrays": list(trace.arrays),
        }
        arrays |= {f"{name}/{key}": values for key, values in trace.arrays.items()} | {
            name: trace.numbers
        }
    try:
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
    except OSError as error:  # the run itself is unharmed
        warnings.warn(f"Cannot write the checkpoint {path}: {error.strerror}.", stacklevel=2)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        header = json.loads(arrays["header"].item())
    except (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise CheckpointError(
            f"{path} is not a readable checkpoint. Delete it or choose another name."
        ) from error
    require_version(path, header.get("format_version"), FORMAT_VERSION)
    return header, arrays


def stored_checkpoint(path: Path | None) -> Checkpoint | None:
    """What the run in this file was given, or None if there is no file."""
    if path is None or not path.exists():
        return None
    header, arrays = _read(path)
    extras = {
        name.removeprefix(_EXTRAS): values
        for name, values in arrays.items()
        if name.startswith(_EXTRAS)
    }
    return Checkpoint(path, header["identity"], extras=extras)


def load_checkpoint(checkpoint: Checkpoint) -> RunState | None:
    """The stored state, or None if there is no file."""
    path, identity, shown_as, _ = checkpoint
    if not path.exists():
        return None
    header, arrays = _read(path)
    if differing := [
        name for name, value in identity.items() if header["identity"].get(name, value) != value
    ]:
        names = dict.fromkeys(shown_as.get(name, name) for name in differing)
        raise CheckpointError(f"The checkpoint {path} is of a run with another {', '.join(names)}.")

    def trace(name: str) -> Trace:
        values = {key: arrays[f"{name}/{key}"] for key in header[name]["arrays"]}
        return Trace(header[name]["capacity"], header[name]["stride"], arrays[name], values)

    chains = [
        Chain(*parts)
        for parts in zip(*(arrays[f"chains/{name}"] for name in Chain._fields), strict=True)
    ]
    return RunState(
        chains,
        Tuning(**header["tuning"]),
        trace("trace"),
        trace("reservoir"),
        *(header[name] for name in _COUNTS),
    )
