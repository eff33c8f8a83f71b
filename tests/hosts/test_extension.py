"""The JupyterLab extension, in JupyterLab 4 and Notebook 7."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.hosts.samples import HOSTILE_LINE, MODEL, RAISING_CUT, SETUP, SILENT_CUT

pytestmark = pytest.mark.parametrize("server", ["lab", "notebook"], indirect=True)


def expect_selected(page, text):
    page.wait_for_function("text => getSelection().toString() === text", arg=text)


def test_a_saved_report_reopens_offline_and_untrusted(open_notebook, page):
    notebook = open_notebook(SETUP, SILENT_CUT)
    notebook.run(0)
    notebook.run(1)
    expect(notebook.cell(1).locator(".gradwidget-saved")).to_be_visible()
    notebook.save()
    notebook.shut_down()
    assert notebook.path.stat().st_size < 100_000

    notebook.open()
    expect(notebook.panel(1).locator(".finding")).to_contain_text("graph-cut")
    notebook.see_all_views(1)
    assert "model not found" not in page.content()

    # Any change from outside breaks the notebook's signature, as if it had come from someone else.
    saved = nbformat.read(notebook.path, 4)
    saved.cells[1].outputs[0].data["text/html"] += "<img src=x onerror='top.hacked = 1'>"
    nbformat.write(saved, notebook.path)
    notebook.open()
    cell = notebook.cell(1)
    expect(cell.get_by_text("graph-cut").first).to_be_visible()
    expect(cell.locator("table")).to_contain_text("net.0.weight")
    page.wait_for_function(
        "picture => picture.naturalWidth > 100", arg=cell.locator("img").first.element_handle()
    )
    expect(cell.locator("iframe, .gradwidget-saved")).to_have_count(0)
    assert "model not found" not in page.content() and page.evaluate("window.hacked") is None


def test_a_click_on_a_location_selects_that_line(open_notebook, page):
    notebook = open_notebook(SETUP, SILENT_CUT, RAISING_CUT)
    for index in range(3):
        notebook.run(index)
    for index in (1, 2):
        expect(notebook.cell(index).locator(".gradwidget-saved")).to_be_visible()

    # The first cell ran before the extension knew any cell's id.
    notebook.panel(1).locator("[data-jump]").first.click()
    expect_selected(page, "return net[2](net[:2](x).detach()).square().mean()")

    notebook.cell(2).locator(".cm-line").first.click()
    page.keyboard.press("End")
    page.keyboard.type("\n# the faulty line has moved down")
    notebook.panel(2).locator("[data-jump]").first.click()
    expect_selected(page, HOSTILE_LINE)


def test_the_button_and_the_command_toggle_the_magic(open_notebook, page):
    body = "step(cut_short())"
    notebook = open_notebook(MODEL, body, f"%%gradcheck --out report\n{body}")
    button = page.get_by_text("∇ gradcheck")
    notebook.run(0)
    notebook.cell(1).locator(".cm-line").click()
    button.click()
    assert notebook.source(1) == f"%%gradcheck\n{body}"
    notebook.run(1)  # with no %load_ext anywhere
    expect(notebook.panel(1).locator(".finding")).to_contain_text("graph-cut")

    notebook.cell(2).locator(".cm-line").first.click()
    notebook.command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("gradcheck")
    page.get_by_text("on This Cell").click()
    assert notebook.source(2) == body
    button.click()
    assert notebook.source(2) == f"%%gradcheck --out report\n{body}"
