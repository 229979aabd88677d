"""Build the manual with `sphinx-build --fail-on-warning docs build/manual`."""

from importlib.metadata import version as get_version

project = "softcommittee"
release = get_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "cyclopts.ext.sphinx"]
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

# The pages are also read on a repository's web site, so they use only the syntax that both render.
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
highlight_language = "text"
# Quotes and dashes in a docstring are those of Python and of flags.
smartquotes = False

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"inherited-members": "BaseModel, BaseException, object"}
napoleon_google_docstring = False
# "Returns" is written as prose, and not as a list of types.
napoleon_custom_sections = ["Returns"]


def suppress_attribute_type(app, what, name, member, options, lines):
    """Prefix an attribute's docstring with a colon, since Napoleon parses the text before one as a type."""
    if what in ("attribute", "property") and lines:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", suppress_attribute_type, priority=0)
