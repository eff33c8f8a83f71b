"""What a node, a fold or a cut says on its box and in its details."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from gradwidget.findings import Location
from gradwidget.render import wording
from gradwidget.render.graph import style
from gradwidget.render.graph.folding import Fold, Tree
from gradwidget.render.graph.style import Tone
from gradwidget.render.labels import Path, abbreviate, shared_path
from gradwidget.result import GraphEdge, GraphNode, ParameterRow, Result

_TITLE_LENGTH = 32
_DETAIL_LENGTH = 38
_SOURCE_LENGTH = 90


@dataclass(frozen=True)
class Box:
    title: str
    detail: str
    tone: Tone
    facts: tuple[str, ...]
    """A heading, then a line for each fact."""
    name: str = ""
    """What a search finds it by."""
    fold: Fold | None = None

    @property
    def is_folded(self) -> bool:
        return self.fold is not None and bool(self.fold.children)

    @property
    def size(self) -> tuple[int, int]:
        text = max(
            wording.width(self.title) * style.TITLE_SIZE, wording.width(self.detail) * style.DETAIL_SIZE
        )
        return 12 * math.ceil((text * style.CHARACTER_WIDTH + 16) / 12), 38 if self.detail else 23


class Describer:
    """Makes the boxes for one result."""

    def __init__(self, tree: Tree, result: Result) -> None:
        self._tree, self._flow, self._graph = tree, tree.flow, tree.flow.graph
        self._findings = result.findings
        self._rows = {row.name: row for row in result.parameters}
        named = {name for finding in result.findings for name in finding.parameters}
        parameters = {node.id for node in self._graph.nodes if node.kind == "parameter"}
        self._named = {node for node in parameters if self._graph.nodes[node].label in named}
        self._blamed = {node for finding in result.findings for node in finding.nodes} - parameters
        cut_targets = {edge.target for edge in self._flow.faulty_cuts}
        self._blamed |= cut_targets
        self._counts = {
            name: [0, *accumulate(node in members for node in tree.order)]
            for name, members in {
                "blamed": self._blamed,
                "cuts": cut_targets,
                "named": self._named,
                "unfed": self._named - self._flow.reached,
                "reached": self._flow.reached,
                "starved": self._flow.starved,
                "parameters": parameters,
                "inputs": {node.id for node in self._graph.nodes if node.kind == "input"},
            }.items()
        }
        self._parameters = [self._graph.nodes[node] for node in tree.order if node in parameters]

    def box(self, fold: Fold, within: Path) -> Box:
        if fold.children:
            return self._folded(fold, within)
        node = self._graph.nodes[self._tree.order[fold.start]]
        title, detail = self._node_text(node, within)
        is_parameter = node.kind == "parameter"
        name = node.label if is_parameter or not node.module else f"{node.module} › {node.label}"
        return Box(title, detail, self._tone(fold), self._node_facts(node), name, fold)

    def cut(self, edge: GraphEdge) -> Box:
        reason = wording.shorten(edge.reason or "detached", 24)
        location = self._graph.nodes[edge.target].location
        if not edge.faulty:
            facts = (f"A cut: {reason}", "Gradients stop here. No finding blames it.", *_source(location))
            return Box(f"✂ {reason}", "", "deliberate", facts)
        blame = (finding.location for finding in self._findings if edge.target in finding.nodes)
        location = next(filter(None, blame), location)
        facts = (f"The cut at fault: {reason}", "Values pass down; gradients cannot pass back up.")
        detail = f"{reason} · line {location.line}" if location else reason
        return Box("✂ gradients stop here", detail, "cut", (*facts, *_source(location)))

    def outside(self, nodes: list[int], preposition: str, within: Path) -> Box:
        """Stands for what lies beyond the view."""
        names = list(dict.fromkeys(self._far_name(node, within) for node in nodes))
        title = abbreviate(names[0], 24) + (f" +{len(names) - 1}" if len(names) > 1 else "")
        return Box(f"{preposition} {title}", "", "outside", ("Outside this view", *names[:8]))

    def title(self, fold: Fold, within: Path = ()) -> str:
        if fold.kind == "module":
            return abbreviate(_relative(fold.path, within), _TITLE_LENGTH)
        first, last = (self._end_name(fold, end) for end in (0, -1))
        if fold.kind == "repeat":
            return f"{abbreviate(_relative(fold.path, within), _TITLE_LENGTH - 6)} × {_blocks(fold)}"
        return f"{abbreviate(first, 16)} … {abbreviate(last, 16)}"

    def _far_name(self, node_id: int, within: Path) -> str:
        node = self._graph.nodes[node_id]
        path = tuple(node.module.split(".")) if node.module else ()
        depth = len(shared_path(path, within))
        if node.kind != "op" or len(path) == depth:
            return "loss" if node.kind == "loss" else node.label
        return _relative(path[: depth + 1], path[:depth])

    def _end_name(self, fold: Fold, end: int) -> str:
        """The name of the first or the last thing in a fold, as its own module would call it."""
        depth = len(fold.path)
        part = fold.children[end]
        while part.children and len(part.path) == depth:
            part = part.children[end]
        if len(part.path) > depth:
            return _relative(part.path[: depth + 1], fold.path)
        node = self._graph.nodes[self._tree.order[part.start]]
        return node.label.rpartition(".")[2] if node.kind == "parameter" else node.label

    def _count(self, name: str, fold: Fold) -> int:
        return self._counts[name][fold.stop] - self._counts[name][fold.start]

    def _tone(self, fold: Fold) -> Tone:
        if self._count("blamed", fold):
            return "fault"
        if self._count("unfed", fold) or (self._count("starved", fold) and not self._count("reached", fold)):
            return "starved"
        if self._count("named", fold):
            return "affected"
        return "flow" if self._count("reached", fold) else "idle"

    def _node_text(self, node: GraphNode, within: Path) -> tuple[str, str]:
        shape = "" if node.shape is None else wording.shape(node.shape)
        line = f"line {node.location.line}" if node.location else ""
        title = node.label
        if node.kind == "parameter":
            title = _relative(tuple(node.label.split(".")), within)
            details = [shape, self._gradient([node])]
        elif node.kind == "loss":
            title = "loss"
            details = ["" if node.label == "loss" else node.label, line]
            details += [] if node.requires_grad else ["no grad_fn"]
        elif node.kind == "input":
            details = ["" if node.label == "input" else "input", shape]
        elif node.kind == "python":
            details = ["outside torch", line]
        else:
            path = tuple(node.module.split("."))
            place = (
                line if not node.module else "" if path == within else abbreviate(_relative(path, within), 20)
            )
            details = [place, shape if node.grad_norm is None else _size(node.grad_norm)]
        return abbreviate(title, _TITLE_LENGTH), _detail(details)

    def _node_facts(self, node: GraphNode) -> tuple[str, ...]:
        kind = {"python": "value outside torch"}.get(node.kind, node.kind)
        module_type = self._graph.module_types.get(node.module)
        facts = {
            "module": node.module + (f" ({module_type})" if module_type else ""),
            "shape": "" if node.shape is None else wording.shape(node.shape),
            "dtype": node.dtype,
            "requires_grad": str(node.requires_grad),
            "grad_fn": "" if node.kind in ("parameter", "python") else str(node.grad_fn),
        }
        norm = self._norm(node)
        if norm is not None or node.kind == "parameter":
            facts["gradient norm"] = "none" if norm is None else wording.number(norm)
        lines = (f"{name}: {value}" for name, value in facts.items() if value)
        return (f"{kind}: {node.label}", *lines, *_source(node.location))

    def _folded(self, fold: Fold, within: Path) -> Box:
        counts = self._counts["parameters"]
        parameters = self._parameters[counts[fold.start] : counts[fold.stop]]
        ops = fold.size - len(parameters) - self._count("inputs", fold)
        module = ".".join(fold.path)
        contents = wording.count(ops, "op") if ops else wording.count(fold.size, "tensor")
        heading = f"{contents} in {module}" if module else contents
        what = contents
        if fold.kind == "module":
            heading = module
            what = self._graph.module_types.get(module, contents)
        elif fold.kind == "repeat":
            first, last = (self._end_name(fold, end) for end in (0, -1))
            what = f"{first.rpartition('.')[2]}–{last.rpartition('.')[2]}"
            heading = f"{module}, blocks {what}"
            what = f"blocks {what}"
        state = self._gradient(parameters) if parameters else self._lines(fold)
        cuts = self._count("cuts", fold)
        if cuts:
            state = f"✂ {wording.count(cuts, 'cut')}"
        room = _DETAIL_LENGTH - len(state) - 3
        facts = (
            heading,
            *([f"type: {what}"] if fold.kind == "module" and what != contents else []),
            f"{wording.count(ops, 'op')}, {wording.count(len(parameters), 'parameter')}",
            *self._parameter_facts(parameters),
            *([f"{wording.count(cuts, 'cut')} at fault"] if cuts else []),
            "Click to open.",
        )
        name = module if fold.kind != "span" else ""
        detail = _detail([wording.shorten(what, max(8, room)), state])
        return Box(self.title(fold, within), detail, self._tone(fold), facts, name, fold)

    def _lines(self, fold: Fold) -> str:
        """The lines that ran a stretch of ops, if they are the user's own and in one file."""
        ends = [self._graph.nodes[self._tree.order[end]].location for end in (fold.start, fold.stop - 1)]
        first, last = ends
        if fold.path or first is None or last is None or first.file != last.file or first.line > last.line:
            return ""
        return f"line {first.line}" if first.line == last.line else f"lines {first.line}–{last.line}"

    def _parameter_facts(self, parameters: list[GraphNode]) -> list[str]:
        states = Counter(
            "frozen" if not node.requires_grad else "with no gradient" if self._norm(node) is None else ""
            for node in parameters
        )
        facts = [f"{number:,} {state}" for state, number in states.items() if state]
        if states[""]:
            facts.append(f"gradient norm: {wording.number(self._total(parameters))}")
        return facts

    def _norm(self, node: GraphNode) -> float | None:
        # A live graph is reused between updates, so the table has the fresher number.
        row: ParameterRow | None = self._rows.get(node.label) if node.kind == "parameter" else None
        return node.grad_norm if row is None else row.grad_norm

    def _total(self, parameters: list[GraphNode]) -> float:
        return math.hypot(*(self._norm(node) or 0 for node in parameters))

    def _gradient(self, parameters: list[GraphNode]) -> str:
        trainable = [node for node in parameters if node.requires_grad]
        missing = sum(self._norm(node) is None for node in trainable)
        if not trainable:
            return "frozen"
        if missing == len(trainable):
            return "no gradient"
        return f"{missing:,} of {len(trainable):,} get no grad" if missing else _size(self._total(trainable))


def _size(norm: float) -> str:
    """Always as wide, so that repeated blocks share a layout and a live one holds still."""
    return f"grad {norm:.1e}" if math.isfinite(norm) and norm else f"grad {wording.number(norm)}"


def _detail(parts: Iterable[str]) -> str:
    return wording.shorten(" · ".join(filter(None, parts)), _DETAIL_LENGTH)


def _relative(path: Path, within: Path) -> str:
    """A name as seen from inside a module. An index alone says nothing, so it keeps its list's name."""
    start = min(len(shared_path(path, within)), len(path) - 1)
    if start > 0 and path[start].isdigit():
        start -= 1
    return ".".join(path[start:])


def _blocks(fold: Fold) -> int:
    is_chunk = [child.kind == "repeat" and child.path == fold.path for child in fold.children]
    return sum(_blocks(child) if chunk else 1 for child, chunk in zip(fold.children, is_chunk, strict=True))


def _source(location: Location | None) -> tuple[str, ...]:
    if location is None:
        return ()
    return wording.shorten(wording.place(location), _SOURCE_LENGTH), wording.shorten(
        location.source, _SOURCE_LENGTH
    )
