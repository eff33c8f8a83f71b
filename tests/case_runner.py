"""Runs a notebook case, as described in tests/cases/README.md, in a child process of its own."""

import hashlib
import multiprocessing
import os
import random
import re
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

CASES = Path(__file__).parent / "cases"
_MARKER = re.compile(r"\s+# (BUG|BLAME)$")
# A fork server has imported these once, and has never started a thread pool that a child could hang on.
_PRELOAD = ["torch._dynamo", "IPython", "gradwidget.watching", "lightning", "peft", "transformers.trainer"]


@dataclass(frozen=True)
class Case:
    text: str

    def header(self, key):
        return " ".join(re.findall(rf"^# {key}:(.*)", self.text, re.MULTILINE)).split()

    @property
    def is_healthy(self):
        return self.header("expect") == ["healthy"]

    @property
    def marked_lines(self):
        return [_MARKER.sub("", line).strip() for line in self.text.splitlines() if _MARKER.search(line)]

    def cells(self, *, repaired):
        """(role, source) pairs."""
        unwanted = r"^.*# BUG\n" if repaired else r"^\s*# FIX .*\n"
        text = re.sub(unwanted, "", self.text, flags=re.MULTILINE).replace("# FIX ", "")
        text = "\n".join(_MARKER.sub("", line) for line in text.splitlines())
        parts = re.split(r"^# %% ?(\w*)\n", text, flags=re.MULTILINE)[1:]
        return list(zip(parts[::2], parts[1::2], strict=True))


def _gradient(tensor):
    try:
        return tensor.grad if tensor.is_leaf else None
    except RuntimeError:  # a view whose base has been written to refuses to say
        return None


def _fingerprint(namespace):
    import torch

    digest = hashlib.sha256(bytes(torch.get_rng_state().tolist()))
    for name in sorted(name for name in namespace if not name.startswith("_")):
        value = namespace[name]
        held = [*value.parameters(), *value.buffers()] if isinstance(value, torch.nn.Module) else [value]
        for tensor in held:
            if (
                isinstance(tensor, torch.Tensor)
                and not tensor.is_meta
                and not torch.nn.parameter.is_lazy(tensor)
            ):
                for part in (tensor, _gradient(tensor)):
                    digest.update(repr(part is not None and part.detach().to_dense().tolist()).encode())
    return digest.hexdigest()


def _run_cells(cells, checked):
    import numpy
    import torch
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    torch.set_num_threads(1)
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    if checked:
        shell.run_line_magic("load_ext", "gradwidget")
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    outcome = {"errors": {}}
    for role, source in cells:
        magic = "%%gradcheck --out _report\n" if checked and role == "gradcheck" else ""
        result = shell.run_cell(magic + source, store_history=True)
        if error := result.error_before_exec or result.error_in_exec:
            outcome["errors"][role] = f"{type(error).__name__}: {str(error)[:200]}"
        if role == "gradcheck":
            outcome["fingerprint"] = _fingerprint(shell.user_ns)
    if checked:
        report = shell.user_ns["_report"]
        outcome["report"], outcome["text"] = report.to_dict(), str(report)
    return outcome


def _child(pipe, folder, cells, checked):
    os.chdir(folder)
    os.environ["IPYTHONDIR"] = folder
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        pipe.send(_run_cells(cells, checked))
    except BaseException:
        pipe.send(traceback.format_exc())
    os._exit(0)


def run_cells(cells, *, checked):
    """The errors by cell role, a fingerprint of every tensor and, if checked, the report."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOAD)
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=_child, args=(sender, folder, cells, checked))
        child.start()
        sender.close()
        try:
            outcome = receiver.recv() if receiver.poll(300) else "the case timed out"
        finally:
            child.kill()
            child.join()
    assert isinstance(outcome, dict), outcome
    return outcome


def alarms(outcome):
    return [finding for finding in outcome["report"]["findings"] if finding["severity"] != "info"]


def check_diagnosis(case, outcome):
    assert alarms(outcome), outcome["text"]
    first = alarms(outcome)[0]
    assert first["code"] in case.header("expect"), outcome["text"]
    if case.header("line") != ["optional"] and case.marked_lines:
        assert (first["location"] or {}).get("source") in case.marked_lines, outcome["text"]
    for ending in case.header("names"):
        assert any(name.endswith(ending) for name in first["parameters"]), outcome["text"]
