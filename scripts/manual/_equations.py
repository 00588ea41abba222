"""Equations as MathML, which a browser typesets with no script and no network."""

import re
from typing import Any

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.util import logging

_LOGGER = logging.getLogger(__name__)
_FUNCTION_WITHOUT_BRACKETS = re.compile(r"(\\(log|det|tanh)\b|\\operatorname\{\w+\})(?! *\()")
_SLASH_OR_BAR = re.compile(r"<mo(?=[^>]*>[/|]</mo>)")


def write_inline(translator: Any, node: nodes.math) -> None:
    translator.body.append(_mathml(node, as_block=False))
    raise nodes.SkipNode


def write_block(translator: Any, node: nodes.math_block) -> None:
    translator.body.append(f'<div class="math">{_mathml(node, as_block=True)}</div>')
    raise nodes.SkipNode


def _mathml(node: nodes.Element, as_block: bool) -> str:
    # docutils aligns the rows of a block by itself, and does not know this environment.
    latex = node.astext().replace(r"\begin{aligned}", "").replace(r"\end{aligned}", "")
    # A browser leaves no space after a function's name, and too much around a slash or a bar.
    latex = _FUNCTION_WITHOUT_BRACKETS.sub(r"\1\\,", latex)
    try:
        mathml = tex2mathml(latex.strip(), as_block=as_block)
    except MathError as error:
        _LOGGER.warning("The equation cannot be typeset: %s", error, location=node)
        return ""
    return _SLASH_OR_BAR.sub('<mo lspace="0" rspace="0"', mathml)
