"""Sphinx's settings. `make site` builds the manual with them."""

import sys
from pathlib import Path

import bayes_fl

sys.path.insert(0, str(Path(__file__).parents[1]))

project = "bayes-fl"
release = bayes_fl.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "scripts.manual"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes_action = "D"  # only dashes, so that quotes and dots can be copied

default_role = "literal"  # docstrings put code between single backticks, as Markdown does
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
add_module_names = False  # some results are defined in private modules
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
# One entry of a docstring may describe several names, which only these styles keep together.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = f"bayes-fl {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # a browser may not fetch the pages of a folder
