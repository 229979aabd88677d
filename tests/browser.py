"""Driving the explorer in headless Chromium. Run this file to take the manual's screenshot."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Long enough for a first compilation on a busy machine.
TIMEOUT_MS = 300_000


@contextmanager
def start_server(*arguments):
    """Run `softcommittee explore`, and yield its process and the URL that it printed."""
    command = [sys.executable, "-m", "softcommittee", "explore", "--no-browser", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            line = process.stdout.readline()
            assert "http" in line, line + process.stdout.read()
            yield process, re.search(r"http\S+", line)[0]
        finally:
            process.kill()


class ExplorerPage:
    """A page object for the explorer. Each action waits until the figure or the error message changes."""

    def __init__(self, page):
        self.page, self.sidebar, self.blocked_urls = page, page.get_by_role("complementary"), []
        page.set_default_timeout(TIMEOUT_MS)
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), self._block_request)

    def _block_request(self, route):
        self.blocked_urls.append(route.request.url)
        route.abort()

    @contextmanager
    def _wait_for_redraw(self):
        # Both tabs' figures exist briefly after a change of tab, and the expression is then undefined.
        expression = """[...document.querySelectorAll('img.figure, .error-message')]
            .map((element, _, all) => all.length == 1 ? element.outerHTML : undefined)[0]"""
        previous_html = self.page.evaluate(expression)
        yield
        self.page.wait_for_function(f"html => ![html, undefined].includes({expression})", arg=previous_html)

    def open_url(self, url):
        with self._wait_for_redraw():
            self.page.goto(url)

    def move_slider(self, name, key):
        with self._wait_for_redraw():
            self.sidebar.locator(f"[data-field={name}]").get_by_role("slider").press(key)

    def click_element(self, role, name):
        with self._wait_for_redraw():
            (self.sidebar if role == "radio" else self.page).get_by_role(role, name=name).click()

    def download_file(self, label, directory):
        with self.page.expect_download() as download:
            self.page.get_by_text(label).click()
        download.value.save_as(path := directory / download.value.suggested_filename)
        return path

    def get_text(self, selector="#description"):
        # An element is in the document, with no text, before the tab that holds it has been rendered.
        expression = "selector => document.querySelector(selector)?.innerText.trim()"
        return self.page.wait_for_function(expression, arg=selector).json_value()


@contextmanager
def launch_browser():
    """Yield a headless Chromium."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def open_explorer(browser, url):
    """Yield an `ExplorerPage` in a new browser context, with non-loopback requests blocked."""
    with browser.new_page(viewport={"width": 1280, "height": 760}) as page:
        explorer = ExplorerPage(page)
        explorer.open_url(url)
        yield explorer


if __name__ == "__main__":
    with start_server() as (_, url), launch_browser() as browser, open_explorer(browser, url) as explorer:
        explorer.move_slider("R0", "ArrowLeft")
        explorer.page.screenshot(path=Path(__file__).parents[1] / "docs/figures/explorer.png")
