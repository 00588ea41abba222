"""The Sphinx extension that makes a site of the pages in docs/.

Those pages are plain Markdown, so that a git host shows them too. Whatever only Sphinx understands
is added here, as they are read.
"""

from typing import Any

from sphinx.application import Sphinx

from scripts.manual._equations import write_block, write_inline
from scripts.manual._generated import add_generated_text, escape_docstring
from scripts.manual._tables import prepare_for_phones


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_html_math_renderer("mathml", (write_inline, None), (write_block, None))
    app.connect("source-read", add_generated_text)
    app.connect("autodoc-process-docstring", escape_docstring, priority=100)
    app.connect("doctree-resolved", prepare_for_phones)
    return {"parallel_read_safe": True}
