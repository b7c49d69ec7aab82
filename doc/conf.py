"""Sphinx settings."""

from importlib.util import find_spec

import sklearn_llp

project = "sklearn_llp"
author = "the sklearn_llp developers"
copyright = f"2026, {author}"
release = sklearn_llp.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"

smartquotes = False  # it would curl those in default="auto"
toc_object_entries_show_parents = "hide"
autodoc_mock_imports = [] if find_spec("torch") else ["torch"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"(plot_\w+|demo)\.py$",  # the others download a model
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_sidebars = {"index": [], "getting_started": [], "results": []}
