"""The pages' templates, in which every value is escaped."""

import re
from functools import cache

import jinja2
from markupsafe import Markup, escape

from evaluation.report.wording import counted


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evaluation", "report/page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"with_code": _with_code, "counted": counted}
    return environment.get_template(name)


def _with_code(text: str) -> Markup:
    """Our own advice names settings between backticks. Users' text never comes here."""
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(text))))
