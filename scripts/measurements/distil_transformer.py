"""Distilling one feed-forward layer of a transformer.

The teacher is the feed-forward block of the third layer of sentence-transformers/all-MiniLM-L6-v2,
which has 384 inputs, 1,536 GeLU units and 384 outputs. Its rows are its own inputs, for the tokens
of the help texts that come with Python. This needs the packages torch and transformers.

The command is `bayes-fl distil` with `--target-error 0.1 --max-width 128 --max-queries 2048
--repeats 1 --max-seconds 420`. Pruning by magnitude keeps the units for which the product of the
norms of the incoming and the outgoing weights is largest. It reads the teacher's weights, which no
student does. Its last layer is then left as it is, or is fitted to the same queries by least
squares. The table's errors are on the command's test rows.
"""

import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from bayes_fl.model import PlainPerceptron
from bayes_fl.trained import load_perceptron, save_perceptron
from evaluation.distillation import Task
from scripts.cache import Cache
from scripts.common.timing import timed_command
from scripts.figures import Figures, Table, Target

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LAYER = 2
_ROWS = 10_000
_WIDTH = 128
_QUERIES = 2048
_FLAGS = f"--target-error 0.1 --max-width {_WIDTH} --max-queries {_QUERIES} --repeats 1"
_SECONDS = 420


def layer_and_rows() -> tuple[PlainPerceptron, np.ndarray]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(_MODEL).eval()
    tokenizer = AutoTokenizer.from_pretrained(_MODEL)
    layer = model.encoder.layer[_LAYER]
    seen = []
    layer.intermediate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    paragraphs = {
        part for text in topics.values() for part in text.split("\n\n") if len(part) > 200
    }
    with torch.no_grad():
        for paragraph in np.random.default_rng(0).permutation(sorted(paragraphs)):
            model(**tokenizer(str(paragraph), truncation=True, return_tensors="pt"))
            if sum(map(len, seen)) >= _ROWS:
                break
    block = torch.nn.Sequential(layer.intermediate.dense, torch.nn.GELU(), layer.output.dense)
    return load_perceptron(block), torch.cat(seen)[:_ROWS].numpy()


def pruned_errors(teacher: PlainPerceptron, task: Task, width: int) -> dict[str, float]:
    """Return the errors after pruning by magnitude, without and with a new last layer."""
    rows, readouts = teacher.matrices
    kept = np.argsort(np.linalg.norm(rows, axis=1) * np.linalg.norm(readouts, axis=0))[-width:]
    biases = teacher.biases[0][kept]
    X, y = task.queries(_QUERIES, 0)
    ridge = RidgeCV(np.geomspace(1e-3, 1e2, 6))
    ridge.fit(teacher.activations[0](X @ rows[kept].T + biases), y)
    last_layers = {
        "pruned by magnitude": (readouts[:, kept], teacher.biases[1]),
        "pruned by magnitude, with a fitted last layer": (ridge.coef_, ridge.intercept_),
    }
    return {
        name: task.test.error_of(PlainPerceptron([rows[kept], matrix], [biases, bias], "gelu")).mean
        for name, (matrix, bias) in last_layers.items()
    }


def distil_layer() -> dict[str, Any]:
    teacher, rows = layer_and_rows()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_perceptron(teacher, folder / "layer.npz")
        np.save(folder / "rows.npy", rows)
        command = [sys.executable, "-c", "from evaluation.cli import main; main()", "distil"]
        command += [f"{folder}/layer.npz", f"--inputs={folder}/rows.npy", f"--out={folder}/out"]
        timed = timed_command([*command, *_FLAGS.split(), f"--max-seconds={_SECONDS}", "--json"])
    task = Task.of(teacher, rows)
    pruned = {width: pruned_errors(teacher, task, width) for width in (_WIDTH, 512, 1024)}
    return timed._asdict() | {"pruned": pruned}


def measure(cache: Cache) -> Figures:
    run = cache(distil_layer)
    found = run["output"]
    student = f"the written student, {found['method']} with {found['student_queries']:,} queries"
    errors = [{"network": student, "units": str(found["sizes"][1]), "error": found["error"]}]
    for width, of_width in run["pruned"].items():
        errors += [
            {"network": name, "units": width, "error": one} for name, one in of_width.items()
        ]
    tried = pd.DataFrame(found["rows"])[["method", "queries", "width", "error"]]
    tried = tried.astype({"queries": str, "width": str})
    return Figures(
        [Table(errors), Table(tried.to_dict("records"), "All students, on the validation rows.")],
        [Target("Minutes", run["seconds"] / 60, 60), Target("Peak GB", run["peak"] / 1e9, 4)],
    )
