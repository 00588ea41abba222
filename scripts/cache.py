"""Keeping the results of long runs, so that a measurement can be stopped and continued."""

import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import evaluation
from bayes_fl.utils import digest, plain, write_atomically
from evaluation.config import parse_toml, presets
from scripts.provenance import ROOT, code_hash


class Cache:
    """It serves only what the same code computed.

    The script's function `measure` does not count as code, since it only passes arguments on and
    lays the results out.
    """

    def __init__(self, folder: Path, script: Path, root: Path = ROOT) -> None:
        self.folder = folder / script.stem / code_hash(script, "measure", root)
        self.seconds = 0.0  # that all which it has served took to compute

    def __call__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """What the function returns, as JSON values."""
        path = self.folder / f"{digest([function.__name__, repr(arguments), repr(options)])}.json"
        if not path.exists():
            began = time.perf_counter()
            result = plain(function(*arguments, **options))
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(
                path, json.dumps({"result": result, "seconds": time.perf_counter() - began})
            )
        kept = json.loads(path.read_text("utf-8"))
        self.seconds += kept["seconds"]
        return kept["result"]

    def sweep(self, config: dict[str, Any]) -> pd.DataFrame:
        table = evaluation.run(config, self.folder / "run", progress=True)
        if (failed := table.query("status != 'ok'")).size:
            raise SystemExit(f"{len(failed)} cells failed. The first: {failed['message'].iloc[0]}")
        self.seconds += table.drop_duplicates("key")["seconds"].sum()
        return table

    def table_of(self, figure: str) -> pd.DataFrame:
        """The table that the sweep's report shows below this figure."""
        return pd.read_csv(self.folder / f"run/figures/{figure}.table.csv")

    def publish(self, figure: str, name: str) -> None:
        """Copy a figure of the sweep into the manual."""
        shutil.copy(self.folder / f"run/figures/{figure}.png", picture(name))


def preset(name: str) -> dict[str, Any]:
    return parse_toml(presets()[name])


def picture(name: str) -> Path:
    return ROOT / f"docs/pictures/{name}.png"
