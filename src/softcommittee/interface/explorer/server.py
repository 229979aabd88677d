"""Serving the explorer to a browser on this machine."""

import secrets
import socket
import webbrowser
from pathlib import Path

import marimo
import uvicorn

from ...runtime.errors import InputError
from . import lessons, page

_LOOPBACK_HOST = "127.0.0.1"


def serve_explorer(user_lesson: lessons.Lesson | None, port: int, open_browser: bool) -> None:
    """Print the page's URL, and serve it until the process is stopped. Port 0 is any free port."""
    if user_lesson is not None:
        lessons.menu_lessons = {user_lesson.heading: user_lesson} | lessons.LESSONS
    # Other local users and any web site's scripts can reach loopback, so requests must carry this token.
    token = secrets.token_urlsafe(16)
    builder = marimo.create_asgi_app(quiet=True, token=token, html_head=page.STYLE)
    app = builder.with_app(path="", root=str(Path(__file__).with_name("notebook.py"))).build()
    try:
        listener = socket.create_server((_LOOPBACK_HOST, port))
    except OSError as error:
        raise InputError(
            f"`--port` {port} cannot be used: {error.strerror}. Give another, or leave it out."
        ) from None
    url = f"http://{_LOOPBACK_HOST}:{listener.getsockname()[1]}/?access_token={token}"
    print(f"The explorer is at {url}\nPress Ctrl-C to stop it.", flush=True)
    if open_browser:
        webbrowser.open(url)
    uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=0)).run([listener])
