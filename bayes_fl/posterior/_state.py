"""Everything that changes during a run, and its checkpoint file."""

import json
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayes_fl._checks import InputError
from bayes_fl._files import replacing, require_version
from bayes_fl.posterior._kernels import Chain
from bayes_fl.posterior._trace import Trace
from bayes_fl.posterior._tuning import Tuning

FORMAT_VERSION = 1
_COUNTS = ("draws", "gradients", "seconds")
_TRACES = ("trace", "reservoir")


class CheckpointError(InputError):
    """The file is damaged, or belongs to another run."""


@dataclass
class RunState:
    chains: list[Chain]
    tuning: Tuning
    trace: Trace  # observables and sampler statistics
    reservoir: Trace  # a few draws of the weights, for predictions
    draws: int = 0  # of each chain
    gradients: int = 0  # of all chains
    seconds: float = 0.0  # over all resumptions


def save_checkpoint(path: Path, state: RunState, identity: dict[str, object]) -> None:
    """`identity` is whatever must be equal for a later run to continue this one."""
    arrays = {f"chains/{name}": np.array([getattr(c, name) for c in state.chains]) for name in Chain._fields}
    header = {"format_version": FORMAT_VERSION, "identity": identity, "tuning": state.tuning._asdict()}
    header |= {name: getattr(state, name) for name in _COUNTS}
    for name in _TRACES:
        trace = getattr(state, name)
        header[name] = {"capacity": trace.capacity, "stride": trace.stride, "arrays": list(trace.arrays)}
        arrays |= {f"{name}/{key}": values for key, values in trace.arrays.items()} | {name: trace.numbers}
    try:
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
    except OSError as error:  # the run itself is unharmed
        warnings.warn(f"Cannot write the checkpoint {path}: {error.strerror}.", stacklevel=2)


def load_checkpoint(path: Path, identity: dict[str, object]) -> RunState | None:
    """The stored state, or None if there is no file."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        header = json.loads(arrays["header"].item())
    except FileNotFoundError:
        return None
    except (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise CheckpointError(f"{path} is not a readable checkpoint. Delete it or choose another name.") from error
    require_version(path, header.get("format_version"), FORMAT_VERSION)
    if differing := [name for name, value in identity.items() if header["identity"].get(name) != value]:
        names = dict.fromkeys("activation" if name == "fingerprint" else name for name in differing)
        raise CheckpointError(f"The checkpoint {path} is of a run with another {', '.join(names)}.")

    def trace(name: str) -> Trace:
        values = {key: arrays[f"{name}/{key}"] for key in header[name]["arrays"]}
        return Trace(header[name]["capacity"], header[name]["stride"], arrays[name], values)

    chains = [Chain(*parts) for parts in zip(*(arrays[f"chains/{name}"] for name in Chain._fields), strict=True)]
    return RunState(
        chains, Tuning(**header["tuning"]), trace("trace"), trace("reservoir"), *(header[name] for name in _COUNTS)
    )
