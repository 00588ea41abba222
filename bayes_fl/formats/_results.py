"""A result's container: groups of draws in a netCDF file, which ArviZ 0.23 and 1.x read alike.

netCDF has no attributes that are None, bool or dict. So all that is not an array is one JSON
string, the *header*, which is an attribute of the group `posterior`.
"""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from bayes_fl.formats._migration import FORMAT_VERSION, upgrade_inference, upgrade_posterior
from bayes_fl.utils import InputError, __version__, require_version

Groups = dict[str, xr.Dataset]


class ResultKind(NamedTuple):
    description: str  # for a refusal
    attribute: str  # that holds the header
    upgrade: Callable[[dict[str, Any], Groups], None]  # of version 1, in place


POSTERIOR = ResultKind("a posterior saved by bayes-fl", "bayes_fl", upgrade_posterior)
INFERENCE = ResultKind("a result of infer", "bayes_fl_inference", upgrade_inference)


def encode_result(
    kind: ResultKind, header: Mapping[str, Any], groups: Groups, shown: Mapping[str, Any]
) -> bytes:
    """Return the file's content. `shown` are further attributes, for whoever opens it in ArviZ.

    It is made in memory, since HDF5 crashes the process if a write fails.
    """
    attributes = {
        "format_version": FORMAT_VERSION,
        kind.attribute: json.dumps({"version": __version__, **header}),
        **shown,
    }
    labelled = groups | {"posterior": groups["posterior"].assign_attrs(attributes)}
    return bytes(xr.DataTree.from_dict(labelled).to_netcdf(engine="h5netcdf"))


def decode_result(kind: ResultKind, path: Path) -> tuple[dict[str, Any], Groups]:
    """Return the header and the groups of a file, in the current format."""
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            groups = {name: node.to_dataset() for name, node in tree.load().children.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as {kind.description}: {error}") from error

    attributes = groups["posterior"].attrs if "posterior" in groups else {}
    if kind.attribute not in attributes:
        raise InputError(
            f"Cannot read {path} as {kind.description}. "
            "Posterior.load reads the files of `sample`, Inference.load of `infer`."
        )
    version = attributes.get("format_version")
    require_version(path, version, FORMAT_VERSION)
    header = json.loads(attributes[kind.attribute])
    if version == 1:
        kind.upgrade(header, groups)
    return header, groups


def open_in_arviz(content: bytes) -> Any:
    """Return a file's content as the installed ArviZ holds draws."""
    import arviz

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "posterior.nc")
        path.write_bytes(content)
        if arviz.__version__.startswith("0."):
            with arviz.rc_context({"data.load": "eager"}):
                return arviz.from_netcdf(path)
        with arviz.from_netcdf(path) as tree:
            return tree.load()
