"""The panel on every host, with no network."""

import re

import pytest
from playwright.sync_api import expect

from tests.hosts.samples import HOSTILE_LINE, HOSTILE_NAME, RAISING_CUT, SETUP, SILENT_CUT
from tests.hosts.servers import HOSTS

UNTIL_INTERRUPTED = """\
%%gradcheck
while True:
    loss = net(x).square().mean()
    step(loss + (0 * loss).sqrt() if os.path.exists("poison") else loss)
    time.sleep(0.02)
"""
BLOCK_FRAMES = """\
new MutationObserver(() => {
  for (const frame of document.querySelectorAll("iframe.gradwidget-frame:not([sandbox])")) {
    frame.sandbox = "";
    frame.srcdoc += " ";
  }
}).observe(document, {childList: true, subtree: true});
"""


@pytest.mark.parametrize("server", HOSTS, indirect=True)
def test_from_a_live_run_to_an_error(open_notebook, server, page):
    notebook = open_notebook(SETUP, UNTIL_INTERRUPTED, RAISING_CUT)
    notebook.run(0)
    notebook.start(1)
    panel = notebook.panel(1)

    # The kernel is busy throughout.
    expect(panel.locator("#status")).to_contain_text(re.compile(r"\d\d.*/s"))
    expect(panel.locator("#status")).not_to_have_text(panel.locator("#status").inner_text())
    notebook.see_all_views(1)
    panel.locator("#tab-table").click()
    panel.locator("#filter").fill("onerror")
    expect(panel.locator("#rows")).not_to_contain_text("net.0.weight")
    expect(panel.locator("#rows")).to_contain_text(f"net.{HOSTILE_NAME}.weight")
    expect(panel.locator(".finding")).to_have_count(0)
    (server.folder / "poison").touch()
    expect(panel.locator(".finding").first).to_contain_text("nonfinite-gradient")

    notebook.interrupt()
    notebook.wait_for(1)
    expect(panel.locator("#status")).to_contain_text(re.compile("interrupted", re.IGNORECASE))
    notebook.see_all_views(1)

    notebook.run(2)
    expect(notebook.panel(2).locator(".finding").first).to_contain_text(HOSTILE_LINE)
    expect(notebook.panel(2).locator("#graph-plot .point").first).to_be_visible()
    expect(notebook.cell(2).get_by_text("Traceback (most recent call last)")).to_have_count(1)
    assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize("server", ["kaggle"], indirect=True)
def test_the_report_appears_on_a_host_that_blocks_scripts_in_frames(open_notebook, page):
    page.add_init_script(BLOCK_FRAMES)
    notebook = open_notebook(SETUP, SILENT_CUT)
    notebook.run(0)
    notebook.run(1)
    expect(notebook.cell(1).get_by_text("graph-cut").first).to_be_visible()
    expect(notebook.cell(1).locator(".gradwidget-plain img")).to_be_visible()
    expect(notebook.cell(1).locator(".gradwidget-plain table")).to_contain_text("net.0.weight")
