"""Parses the command line, and carries out `run` and `show`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, TextIO

import gradwidget
from gradwidget import storage
from gradwidget.cli import launch
from gradwidget.findings import CODES
from gradwidget.options import Options
from gradwidget.render.text import verdict_text
from gradwidget.report import Report

_USAGE_ERROR = 2
_FLAGS_WITH_VALUE = ("--save", "--iterations", "--trace")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_ERROR, f"gradwidget: error: {' '.join(message.splitlines())}\n")


def _parser() -> _Parser:
    parser = _Parser(prog="gradwidget", description="Find out why a PyTorch model gets no gradients.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{run,show}")
    run = commands.add_parser(
        "run",
        help="run a script as python would, and print the verdict",
        usage="gradwidget run [options] (SCRIPT | -m MODULE) [ARG ...]",
        allow_abbrev=False,
    )
    run.add_argument("--save", metavar="PATH", help="write the report to a .json or .html file")
    run.add_argument("--strict", action="store_true", help="exit with 1 on any warning or error")
    Options.add_flags(run)
    show = commands.add_parser(
        "show", help="print saved reports; several ranks' files are merged", allow_abbrev=False
    )
    show.add_argument("files", nargs="+", metavar="FILE")
    show.add_argument("--html", metavar="OUT", help="write one self-contained interactive page")
    return parser


def _split_at_program(words: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the program with its own, which may well be spelt like ours."""
    position = 1
    while position < len(words) and words[position].startswith("-") and words[position] != "-m":
        flag = words[position]
        if flag == "--":
            return words[:position], words[position + 1 :]
        position += 2 if flag in (*_FLAGS_WITH_VALUE, "--ignore") else 1
        while flag == "--ignore" and position < len(words) and words[position] in CODES:
            position += 1
    return words[:position], words[position:]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    ours, program = _split_at_program(words) if words[:1] == ["run"] else (words, [])
    parser = _parser()
    flags = parser.parse_args(ours)
    try:
        if flags.command == "show":
            return _show(flags.files, flags.html)
        options = Options.from_flags(flags)
        target = launch.Program.find(program)
        # Made absolute now, since the script may change directory.
        save = Path(flags.save).absolute() if flags.save is not None else None
        if save is not None:
            storage.check_target(flags.save)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return _run(target, options, save, strict=flags.strict)


def _show(files: list[str], html: str | None) -> int:
    if html is not None and Path(html).suffix.lower() != ".html":
        raise ValueError(f"cannot write a page to {html}: the name must end in .html")
    report = gradwidget.load(files)
    _print_verdict(report, sys.stdout)
    if html is not None:
        report.save(html)
    return 0


def _run(program: launch.Program, options: Options, save: Path | None, *, strict: bool) -> int:
    saved = True

    def deliver(report: Report) -> None:
        nonlocal saved
        if save is not None:
            ranks = report._result.ranks
            try:
                report.save(save.with_suffix(f".rank{ranks[0]}{save.suffix}") if ranks else save)
            except OSError as error:
                saved = False
                print(f"gradwidget: error: {error}", file=sys.__stderr__)
        # Standard output belongs to the script, which may be part of a pipeline.
        _print_verdict(report, sys.__stderr__)

    status, report = launch.run(program, options, deliver)
    is_faulty = report._result.has_problems or not report._result.complete
    return status or int((strict and is_faulty) or not saved)


def _print_verdict(report: Report, stream: TextIO | None) -> None:
    if stream is None or stream.closed:
        return
    color = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = verdict_text(report._result, color=color).rstrip("\n") + "\n"
    # One write, so that the verdicts of several ranks do not interleave.
    stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
    stream.flush()
