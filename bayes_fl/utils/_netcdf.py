"""Groups of draws as a netCDF file, which is the one input that ArviZ 0.23 and 1.x read alike."""

import tempfile
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_fl.utils._checks import InputError


def netcdf_content(groups: dict[str, xr.Dataset]) -> bytes:
    """In memory, since HDF5 crashes the process if a write fails."""
    return bytes(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))


def read_groups(path: Path, what: str, attribute: str) -> dict[str, xr.Dataset]:
    """The groups of a file whose `posterior` has this attribute."""
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            groups = {name: node.to_dataset() for name, node in tree.load().children.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as {what}: {error}") from error
    if attribute not in getattr(groups.get("posterior"), "attrs", ()):
        raise InputError(
            f"Cannot read {path} as {what}. Posterior.load reads the files of `sample`, Inference.load of `infer`."
        )
    return groups


def open_in_arviz(content: bytes) -> Any:
    import arviz

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "posterior.nc")
        path.write_bytes(content)
        if arviz.__version__.startswith("0."):
            with arviz.rc_context({"data.load": "eager"}):
                return arviz.from_netcdf(path)
        with arviz.from_netcdf(path) as tree:
            return tree.load()
