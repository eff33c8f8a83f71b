/** Adds `%%gradcheck` to the current cell, or takes it off. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import type { ICellModel } from "@jupyterlab/cells";
import { INotebookTracker } from "@jupyterlab/notebook";

const COMMAND = "gradwidget:toggle";
const MAGIC_LINE = /^\s*%%gradcheck\b.*\n?/;
// Unlike `%load_ext`, this says nothing when the extension is already loaded.
const LOAD_EXTENSION = "get_ipython().extension_manager.load_extension('gradwidget')";

export const togglePlugin: JupyterFrontEndPlugin<void> = {
  id: "gradwidget:toggle",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate: (app, notebooks: INotebookTracker, palette: ICommandPalette | null) => {
    // So that switching off and on again keeps the cell's options.
    const removedLines = new WeakMap<ICellModel, string>();

    app.commands.addCommand(COMMAND, {
      label: "Toggle %%gradcheck on This Cell",
      caption: "Add %%gradcheck to the current cell, or take it off",
      isEnabled: () => notebooks.activeCell?.model.type === "code",
      execute: () => {
        const cell = notebooks.activeCell?.model;
        if (cell?.type !== "code") {
          return;
        }
        const line = MAGIC_LINE.exec(cell.sharedModel.getSource())?.[0];
        if (line) {
          removedLines.set(cell, line.trim());
          cell.sharedModel.updateSource(0, line.length, "");
          return;
        }
        cell.sharedModel.updateSource(0, 0, `${removedLines.get(cell) ?? "%%gradcheck"}\n`);
        const kernel = notebooks.currentWidget?.sessionContext.session?.kernel;
        kernel?.requestExecute({ code: LOAD_EXTENSION, silent: true, stop_on_error: false });
      },
    });
    notebooks.activeCellChanged.connect(() => app.commands.notifyCommandChanged(COMMAND));
    palette?.addItem({ command: COMMAND, category: "Notebook Cell Operations" });
  },
};
