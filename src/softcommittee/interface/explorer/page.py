"""The HTML elements that both tabs use."""

import base64
import html
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import marimo as mo
import xarray as xr

from ...storage.saved_results import save

COMPILATION_NOTICE = "The first use after installing also compiles, which can take half a minute."
STYLE = """<style>
.control p { display: flex; justify-content: space-between; font-size: 0.875rem; margin-top: 0.5rem; }
[data-field=activation] { margin-top: 0.75rem; }
.note { padding: 0.5rem 0.875rem; margin: 0.5rem 0; border-left: 4px solid; border-radius: 4px; }
.note, .note * { color: #1F2937; }
.note .paragraph { margin: 0; }
.markdown h2 { margin-top: 0; }
.exercise { background: #E8F2FA; border-color: #0072B2; }
.error-message { background: #FDECE3; border-color: #D55E00; }
.badge { padding: 0.125rem 0.625rem; border-radius: 1rem; font-size: 0.875rem; font-weight: 600; }
.exact { background: #D7F2E7; color: #00553E; }
.approximate { background: #F8E1EE; color: #7A2356; }
.figure { width: 100%; }
#App > div { padding-left: 0.5rem; padding-right: 2rem; }
#App .output-area > .output { margin-top: 0.4rem; margin-bottom: 0.4rem; }
/* A slider's tooltip would show its index. */
[role=tooltip] { display: none; }
</style>"""


def render_introduction(heading: str, text: str, exercise: str) -> mo.Html:
    """Render a heading, its background text and an exercise. All three are Markdown."""
    background, instructions = mo.md(f"## {heading}\n\n{text}"), mo.md(f"**Try it.** {exercise}")
    return mo.Html(f'{background.text}<div class="note exercise">{instructions.text}</div>')


def show_spinner() -> mo.status.spinner:
    """Return a context manager that shows a spinner and `COMPILATION_NOTICE`."""
    return mo.status.spinner(subtitle=COMPILATION_NOTICE)


def render_error(error: object) -> mo.Html:
    """Render an error message. It is escaped, since it may quote the user's input."""
    return mo.Html(f'<div class="note error-message" role="alert">{html.escape(str(error))}</div>')


def render_figure(svg: str, alt_text: str) -> mo.Html:
    """Render an SVG document as an image that fills the page's width."""
    data_url = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return mo.Html(f'<img class="figure" alt="{alt_text}" src="{data_url}">')


def build_download_button(results: Mapping[str, xr.Dataset], file_name: str, label: str) -> mo.download:
    """Build a button that serializes `results` when it is pressed, in the format of `file_name`."""
    serialize = partial(_serialize_results, results, file_name)
    return mo.download(serialize, file_name, "application/octet-stream", label=label)


def _serialize_results(results: Mapping[str, xr.Dataset], file_name: str) -> bytes:
    """Return the bytes that `save` writes to a file named `file_name`."""
    with tempfile.TemporaryDirectory() as directory:
        save(results, path := Path(directory, file_name))
        return path.read_bytes()
