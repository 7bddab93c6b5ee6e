"""A notebook in JupyterLab on loopback, in a real browser."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import expect, sync_playwright
from stub_server import unused_url

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PATIENCE = 120  # seconds

_OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


@contextmanager
def notebook(folder, *cells):
    """Yields the page, and a list of every address that it asks for."""
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=list(map(nbformat.v4.new_code_cell, cells)),
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        ),
        folder / "a.ipynb",
    )
    url, token = unused_url().removesuffix("/v1"), secrets.token_hex()
    own = {f"JUPYTER{x}_DIR": str(folder / ".jupyter") for x in ("_CONFIG", "_DATA", "_RUNTIME")}
    own |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parent)}
    flags = [
        "--no-browser",
        "--expose-app-in-browser",
        "--ip=127.0.0.1",
        "--ServerApp.port_retries=0",
    ]
    flags += [
        f"--port={url.rpartition(':')[2]}",
        *["--allow-root"] * (os.geteuid() == 0),
        *_OFFLINE,
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags], cwd=folder, env=os.environ | own
    )
    try:
        with sync_playwright() as playwright:
            page, asked = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
            page.set_default_timeout(1000 * PATIENCE)
            expect.set_options(timeout=1000 * PATIENCE)
            page.on("request", lambda request: asked.append(request.url))
            _wait_for(f"{url}/api")
            page.goto(f"{url}/lab/tree/a.ipynb?token={token}")
            yield page, asked
    finally:
        server.terminate()
        server.wait()


def run_cell(page, number):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate(
        """number => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = number;
            return jupyterapp.commands.execute("notebook:run-cell");
        }""",
        number,
    )


def _wait_for(url):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            return httpx.get(url, trust_env=False)
        except httpx.TransportError:
            time.sleep(0.2)
    raise TimeoutError(url)
