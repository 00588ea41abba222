"""The page of measurements and the README's figures, written from the stored data."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import evaluation
from evaluation.report import with_error
from scripts._stored import stored
from scripts.figures import Row
from scripts.measurements import NAMES, SECTIONS
from scripts.provenance import ROOT, script_of

_OPENING = """# Measurements

`python -m scripts.measure NAME` repeats a measurement in a clone, and writes this page again. Each
one names its commit and its machine. ± is a standard error, and runs that did not converge count
like the others. [The glossary](glossary.md) explains our terms.

"The paper" is that of Nguyen and Barbier (arXiv:2605.10395), and its values are from the data
released with it. Unless a measurement says otherwise, the activation is `tanh2` and k = d/2. The
*sparse* teacher has the readouts `power:1` and the noise variance 0.01. The *dense* one has
`power:0.3`, 0.04 and no linear part. A *unit* is NumPy's best time for a gradient's two matrix
products at d = 200, k = 100 and n = 60,000, on the same cores."""


def pages() -> dict[Path, str]:
    readme = (ROOT / "README.md").read_text("utf-8")
    readme = _with_block(readme, "leaderboard", _leaderboard())
    readme = _with_block(readme, "headlines", "\n".join(_headlines()))
    return {
        ROOT / "docs/measurements.md": "\n\n".join(_blocks()) + "\n",
        ROOT / "README.md": readme,
    }


def _with_block(text: str, name: str, content: str) -> str:
    before, after = re.split(rf"(?s)<!-- {name} -->.*<!-- /{name} -->", text)
    return f"{before}<!-- {name} -->\n{content}\n<!-- /{name} -->{after}"


def _headlines() -> Iterator[str]:
    for content in filter(None, map(stored, NAMES)):
        if content["headline"]:
            yield f"- {content['headline']}"


def _leaderboard() -> str:
    rows = [
        {
            "Method": row["name"],
            "Score (90% interval)": "{:#.3g} ({:#.3g} to {:#.3g})".format(
                row["score"], *row["score_interval"]
            ),
            "Total compute": f"{row['compute']:,.0f}" if row["compute"] else "",
            "Rank under a small budget": row["budget_rank"] or "",
            "It was told": row["told"],
        }
        for row in evaluation.leaderboard(suite="v2").rows
        if row["score"] is not None
    ]
    return _table(rows)


def _blocks() -> Iterator[str]:
    yield _OPENING
    for heading, names in SECTIONS.items():
        yield f"## {heading}"
        for name in names:
            yield from _measurement(name)


def _measurement(name: str) -> Iterator[str]:
    title, _, description = (
        ast.get_docstring(ast.parse(script_of(name).read_text("utf-8"))) or ""
    ).partition("\n\n")
    yield f"### {title.removesuffix('.')}"
    if (content := stored(name)) is None:
        yield f"`{name}` has no stored result."
        return
    yield description
    for table in content["tables"]:
        yield from filter(None, [table["caption"], _table(table["rows"])])
    if content["targets"]:
        yield "\n".join(map(_target, content["targets"]))
    minutes = max(1, round(content["seconds"] / 60))
    yield f"*`{name}`, {content['commit']}, {content['hardware']}, {minutes} min.*"


def _target(target: dict[str, Any]) -> str:
    if target["at_most"] is not None:
        limit = f"at most {_cell(target['at_most'])}"
        is_met = target["value"] <= target["at_most"]
    else:
        limit = f"at least {_cell(target['at_least'])}"
        is_met = target["value"] >= target["at_least"]
    verdict = "met" if is_met else "**missed**"
    return f"- {target['name']}: {_cell(target['value'])}. The target of {limit} is {verdict}."


def _table(rows: list[Row]) -> str:
    heads = list(dict.fromkeys(head for row in rows for head in row))
    titles = [head[0].upper() + head[1:] if re.match("[a-z]{2}", head) else head for head in heads]
    lines = [titles, *([_cell(row.get(head)) for head in heads] for row in rows)]
    texts = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([texts[0], "|---" * len(heads) + "|", *texts[1:]])


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return "" if value[0] is None else with_error(*value)
    return f"{value:,.0f}" if abs(value) >= 100 else with_error(value)
