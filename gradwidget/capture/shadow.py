"""The shadow graph: plain notes on how each tensor was made, which go on where autograd's stop."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gradwidget.capture import internals, naming
from gradwidget.capture.identity import IdentityMap
from gradwidget.capture.measure import Number
from gradwidget.capture.registry import Registry
from gradwidget.capture.tracked import Leaf, TrackedModule
from gradwidget.findings import Location
from gradwidget.recording import NOWHERE, OpKind, Place, Switch

MAX_OPS = 100_000
SEVERAL = object()
_serials = itertools.count()
_graph_ids = itertools.count()


class Write(NamedTuple):
    serial: int
    name: str
    place: Place


class Memory:
    """What has happened to one storage, which several tensors may share."""

    maker: Node | None = None
    foreign_write: Node | None = None
    """The latest write of values that came from some other trainable tensor."""
    writes: deque[Write] | None = None
    unread_update: Leaf | None = None
    """The weight that lives here, from an optimizer's step until something uses its new values."""

    def record(self, name: str, place: Place, serial: int | None = None) -> None:
        if self.writes is None:
            self.writes = deque(maxlen=32)
        self.writes.append(Write(next(_serials) if serial is None else serial, name, place))


class Node:
    """The mutable counterpart of `recording.Op`. Rare fields are class defaults, to keep it cheap."""

    module: TrackedModule | None = None
    shape: Any = None
    dtype: Any = None
    flag = False
    """The tensor's `requires_grad`, which a view made under `no_grad` has without being live."""
    grad_fn: str | None = None
    first_sequence_number = 0
    composite = False
    siblings: Sequence[Node] = ()
    """All the results of an op that has several."""
    leaf: Leaf | None = None
    base: Node | None = None
    """For a leaf whose values were overwritten: the leaf's own node."""
    switch: Switch | None = None
    memory: Memory | None = None
    total: Number | None = None
    grad_norm: Number | None = None
    grad_of: Leaf | None = None
    sequence_axes: tuple[int, int | None] | None = None
    samples: int | None = None
    spent_by: Place | None = None
    reentry: Location | None = None
    variable = ""
    used = False

    def __init__(
        self, name: str, kind: OpKind, parents: tuple[Node, ...], live: bool, place: Place, born: int
    ) -> None:
        self.name, self.kind, self.parents, self.live = name, kind, parents, live
        self.place, self.born, self.serial = place, born, next(_serials)
        source: object = None
        for parent in parents:
            if parent.source is not None and parent.source is not source:
                source = parent.source if source is None else SEVERAL
        self.source: object = source
        """The trainable leaf that its values came from: None, that leaf, or SEVERAL."""


class Shadow:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._nodes: IdentityMap[Node] = IdentityMap()
        self._memories: IdentityMap[Memory] = IdentityMap()
        self._key = f"gradwidget-{next(_graph_ids)}"
        self._generations: deque[list[Node]] = deque([[]])
        self._young = self._generations[-1]
        self.clock = 0
        """Backward calls so far."""

    @property
    def is_full(self) -> bool:
        return len(self._young) > MAX_OPS

    def add(self, name: str, kind: OpKind, parents: tuple[Node, ...], live: bool, place: Place) -> Node:
        node = Node(name, kind, parents, live, place, self.clock)
        self._young.append(node)
        return node

    def bind(self, tensor: Tensor, node: Node, grad_fn: Any = None) -> Node:
        node.flag, node.dtype = tensor.requires_grad, tensor.dtype
        node.shape = internals.shape(tensor)
        node.memory = memory = self.memory(tensor)
        if memory is not None and memory.maker is None:
            memory.maker = node
        if grad_fn is not None:
            node.grad_fn = type(grad_fn).__name__
            # Kept on autograd's node, since holding that node would keep its activations alive.
            grad_fn.metadata.setdefault(self._key, {})[tensor.output_nr] = node
        self._nodes.set(tensor, node)
        return node

    def marks(self, grad_fn: Any) -> dict[int, Node]:
        marks: dict[int, Node] = grad_fn.metadata.get(self._key, {})
        return marks

    def memory(self, tensor: Tensor) -> Memory | None:
        if tensor.layout is not torch.strided or not internals.is_plain(tensor):
            return None
        try:
            storage = tensor.untyped_storage()
        except (RuntimeError, NotImplementedError):
            return None
        memory = self._memories.get(storage)
        if memory is None:
            self._memories.set(storage, memory := Memory())
        return memory

    def known(self, tensor: Tensor) -> Node | None:
        return self._nodes.get(tensor)

    def tensors(self) -> Iterator[tuple[Tensor, Node]]:
        return self._nodes.items()

    def current(self, tensor: Tensor) -> Node | None:
        """The tensor's node, unless the tensor is new to us or has changed behind our back."""
        node = self._nodes.get(tensor)
        if node is None:
            return None
        write = node.memory and node.memory.foreign_write
        if write and write.serial > node.serial:
            return self.overwrite(tensor, node, write)
        if node.flag != tensor.requires_grad:
            return None
        # A view that a custom Function returns had the flag all along, and has since been given a grad_fn.
        was_healed = (
            node.flag
            and not node.live
            and _is_in_function(node)
            and torch.is_grad_enabled()
            and tensor.grad_fn
        )
        return None if was_healed else node

    def overwrite(self, tensor: Tensor, node: Node, write: Node) -> Node:
        base = node.base or node
        merged = self.add("written to", "op", (base, write), tensor.requires_grad, write.place)
        merged.base, merged.module = base if base.leaf else None, write.module
        return self.bind(tensor, merged)

    def adopt(self, tensor: Tensor, place: Place = NOWHERE, sources: tuple[Node, ...] = ()) -> Node:
        """Make a node for a tensor that no traced op returned in this state."""
        if internals.is_stale_view(tensor):
            return self.bind(tensor, self.add("input", "input", (), False, place))
        earlier = self._nodes.get(tensor)
        grad_fn = tensor.grad_fn
        if grad_fn is not None:
            return self._adopt_computed(tensor, grad_fn, earlier)
        memory = self.memory(tensor)
        twin = earlier or (memory.maker if memory else None)
        if twin is not None and not sources and not (earlier and (earlier.leaf or earlier.base)):
            sources = (twin,)
        if tensor.requires_grad or naming.is_a(tensor, nn.Parameter) or self._registry.find_leaf(tensor):
            return self.add_leaf(tensor, place, sources)
        if sources:
            return self.bind(tensor, self.add("new tensor", "op", sources, False, place))
        return self.bind(tensor, self.add("input", "input", (), False, place))

    def add_leaf(
        self, tensor: Tensor, place: Place, sources: tuple[Node, ...], name: str = "new leaf"
    ) -> Node:
        leaf = self._registry.leaf(tensor)
        if sources and leaf.created_at is None and leaf.index is None:
            leaf.created_at, leaf.is_copy = place, _has_given_values(sources[0])
        if leaf.is_weight:  # how it was initialised is noise, unless that cut a graph
            sources = tuple(source for source in sources if source.source is not None)
        node = self.add(name, "parameter", sources, tensor.requires_grad, place)
        node.leaf = leaf
        if node.live:
            node.source = leaf if node.source is None else SEVERAL
        return self.bind(tensor, node)

    def _adopt_computed(self, tensor: Tensor, grad_fn: Any, inside: Node | None) -> Node:
        if marked := self.marks(grad_fn).get(tensor.output_nr):
            return self.bind(tensor, marked)
        parents = self._real_parents(grad_fn)
        name = type(grad_fn).__name__.removesuffix("Backward")
        if inside is None or inside.switch is None or not _is_in_function(inside):
            node = self.add(name, "untraced", parents, True, NOWHERE)
            if not parents:
                node.source = SEVERAL
            return self.bind(tensor, node, grad_fn)
        # From within, a custom Function looks like a cut; its output has since been given a grad_fn.
        node = self.add(name, "op", (*parents, inside), True, inside.switch.place)
        node.switch, node.module = inside.switch, inside.module
        pending = [inside]
        while pending:
            step = pending.pop()
            if step.switch and step.switch.kind == inside.switch.kind and not step.live and step.source:
                step.live, step.kind = True, "op"
                pending += step.parents
        return self.bind(tensor, node, grad_fn)

    def _real_parents(self, grad_fn: Any) -> tuple[Node, ...]:
        """The nearest known nodes and leaves behind one of autograd's nodes."""
        parents: dict[Node, None] = {}
        seen, pending = {grad_fn}, [grad_fn]
        while pending:
            for source, output in pending.pop().next_functions:
                if source is None or source in seen:
                    continue
                seen.add(source)
                if hasattr(source, "variable"):
                    parents[self.current(source.variable) or self.adopt(source.variable)] = None
                elif marked := self.marks(source).get(output):
                    parents[marked] = None
                else:
                    pending.append(source)
        return tuple(parents)

    def record_step(self, leaves: list[Leaf], place: Place) -> None:
        """An optimizer's writes are not traced, but may be what overwrites a saved value."""
        for leaf in leaves:
            node = self._nodes.get(leaf.tensor)
            if node is not None and node.memory is not None:
                node.memory.record("step", place)
                node.memory.unread_update = leaf

    def age(self) -> None:
        """Drop the ancestry of old values without grad, which would otherwise chain up without end."""
        self._generations.append([])
        self._young = self._generations[-1]
        if len(self._generations) > 3:
            for node in self._generations.popleft():
                if node.kind == "parameter" or not node.live:
                    node.parents = ()
                elif node.spent_by is not None:
                    node.parents = tuple(parent for parent in node.parents if parent.live)
        self._nodes.prune()
        self._memories.prune()

    def forget(self) -> None:
        """Untraced ops may change any tensor, so nothing known so far can be trusted afterwards."""
        self._nodes.clear()
        self._memories.clear()
        self._generations = deque([[]])
        self._young = self._generations[-1]


def _has_given_values(node: Node) -> bool:
    """Whether it goes back to existing or written-out values, and not to a fresh fill such as `randn`."""
    while node.parents:
        node = node.parents[0]
    return node.kind != "op" or (node.name.endswith("tensor") and math.prod(node.shape or ()) > 1)


def _is_in_function(node: Node) -> bool:
    return node.switch is not None and node.switch.kind in ("function", "checkpoint")


def ancestors(roots: Iterable[Node], *, live_only: bool = False) -> tuple[list[Node], bool]:
    """The nodes nearest to `roots`, parents first, and whether the cap left any out."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        if len(found) > MAX_OPS:
            break
        for parent in () if live_only and node.kind == "parameter" else node.parents:
            if parent not in seen and (parent.live or not live_only):
                seen.add(parent)
                found.append(parent)
    return sorted(found, key=lambda node: node.serial), len(found) > MAX_OPS
