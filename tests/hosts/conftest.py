from __future__ import annotations

import pytest
from playwright.sync_api import expect

from tests.hosts.frontends import PATIENCE_MS, ClassicNotebook, LabNotebook
from tests.hosts.servers import running_server


@pytest.fixture(scope="module")
def server(request, browser, tmp_path_factory):
    """Parametrise it, indirectly, with a key of HOSTS."""
    expect.set_options(timeout=PATIENCE_MS)
    with running_server(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield server
    expect.set_options(timeout=None)


@pytest.fixture
def open_notebook(page, server):
    opened = []

    def open_notebook(*cells):
        page.set_viewport_size({"width": 1280, "height": 2400})  # so that no cell is out of sight
        frontend = ClassicNotebook if server.name == "colab" else LabNotebook
        opened.append(frontend(page, server, list(cells)))
        return opened[-1]

    yield open_notebook
    for notebook in opened:
        notebook.shut_down()
