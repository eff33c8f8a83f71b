/** Goes to the line that a finding blames, when its location is clicked in a panel. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { Cell, ICodeCellModel } from "@jupyterlab/cells";
import { INotebookTracker, type Notebook } from "@jupyterlab/notebook";

interface Jump {
  cellId: string | null;
  file: string;
  line: number;
  source: string;
}

function isJump(data: (Partial<Jump> & { type?: unknown }) | null): data is Jump {
  return data?.type === "gradwidget:jump" && Number.isInteger(data.line) && typeof data.source === "string";
}

function linesOf(cell: Cell): string[] {
  return cell.model.sharedModel.getSource().split("\n");
}

/** The index of the matching line nearest to the reported one, as the cell may have been edited since. */
function findLine(cell: Cell, jump: Jump): number | undefined {
  const distance = (index: number) => Math.abs(index + 1 - jump.line);
  return linesOf(cell)
    .flatMap((text, index) => (jump.source && text.trim() === jump.source ? [index] : []))
    .sort((a, b) => distance(a) - distance(b))[0];
}

function findCell(notebook: Notebook, jump: Jump): Cell | undefined {
  const count = /^Cell In\[(\d+)\]$/.exec(jump.file)?.[1];
  const cells = notebook.widgets.filter((cell) => cell.model.type === "code");
  // A cell that ran before the extension was loaded has no known id, and counts restart with the kernel.
  const holdingLine = count ? cells.filter((cell) => findLine(cell, jump) !== undefined) : [];
  return (
    cells.find((cell) => cell.model.id === jump.cellId) ??
    holdingLine.find((cell) => (cell.model as ICodeCellModel).executionCount === Number(count)) ??
    holdingLine[0]
  );
}

async function goTo(notebook: Notebook, jump: Jump): Promise<void> {
  const cell = findCell(notebook, jump);
  if (!cell) {
    return;
  }
  notebook.deselectAll();
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.inputHidden = false;
  await notebook.scrollToCell(cell);
  await cell.ready;
  const lines = linesOf(cell);
  const line = findLine(cell, jump) ?? Math.max(0, Math.min(jump.line, lines.length) - 1);
  const text = lines[line] ?? "";
  const start = { line, column: text.length - text.trimStart().length };
  notebook.mode = "edit";
  cell.editor?.focus();
  cell.editor?.setSelection({ start, end: { line, column: text.length } });
  cell.editor?.revealPosition(start);
}

export const jumpPlugin: JupyterFrontEndPlugin<void> = {
  id: "gradwidget:jump",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_app, notebooks: INotebookTracker) => {
    window.addEventListener("message", (event) => {
      if (!isJump(event.data)) {
        return;
      }
      const frames = document.querySelectorAll<HTMLIFrameElement>("iframe.gradwidget-frame");
      const frame = Array.from(frames).find((each) => each.contentWindow === event.source);
      // An output can also be opened in a view of its own, outside its notebook.
      const panel = frame && (notebooks.find((each) => each.node.contains(frame)) ?? notebooks.currentWidget);
      if (panel) {
        void goTo(panel.content, event.data);
      }
    });
  },
};
