"""What a folder of predictions holds that is not scored, though it seems meant to be."""

import difflib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}
_BELOW = ("*/*.npy", "*/*/*.npy")  # an unpacked archive often adds a level


def strays(folder: Path, names: list[str]) -> Iterator[str]:
    """Yield a sentence for each such file or subfolder. `names` are those of all instances."""
    expected = [f"{name}.npy" for name in names]
    absent = {file for file in expected if not (folder / file).exists()}
    for path in sorted(folder.iterdir()):
        if path.name in expected or path.name.startswith(".") or path.is_dir():
            continue
        if path.suffix == ".npz" and path.stem in names:
            if f"{path.stem}.npy" in absent and not _is_exported(path):
                yield f"{path.name} is not scored. Save one array with numpy.save, as {path.stem}.npy."
        elif hint := _hint_for_name(path, expected):
            yield f"{path.name} is not scored, since no instance has that file. {hint}"
        elif absent and path.suffix.lower() in _ARCHIVES:
            yield f"{path.name} is not scored, since it is an archive. Unpack it."
    below = {
        path.parent for pattern in _BELOW for path in folder.glob(pattern) if path.name in absent
    }
    for subfolder in sorted(below):
        yield f"The predictions in the subfolder {subfolder} are not scored. Give that folder, or move them up."


def _is_exported(path: Path) -> bool:
    """Return whether it is an instance's data, as `export_tasks` writes them."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "X_test.npy" in archive.namelist()
    return False


def _hint_for_name(path: Path, expected: list[str]) -> str | None:
    """Return advice if the file is named like predictions."""
    stem = path.name.lower().partition(".")[0]
    if close := difflib.get_close_matches(f"{stem}.npy", expected, n=1, cutoff=0.8):
        return f"Did you mean {close[0]}, written by numpy.save?"
    return "The names are NAME-SEED.npy." if path.suffix.lower() == ".npy" else None
