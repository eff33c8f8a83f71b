"""Finds models, optimizers and tensors among the user's variables, with the names that they go by."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from gradwidget.capture import internals

_WANTED = (nn.Module, torch.optim.Optimizer, Tensor)
_MAX_ITEMS = 1000
_MODULE_INTERNALS = frozenset(vars(nn.Module()))
# Children that only wrappers add: torch.compile, activation checkpointing and FSDP.
_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)


@dataclass(frozen=True)
class Member:
    """A module or tensor found inside a model."""

    name: str
    value: Any
    owner: nn.Module | None
    hidden_in: str = ""
    """The attribute that holds it, if `Module.parameters()` does not look there."""


def is_a(value: object, kinds: Any) -> bool:
    """Unlike `isinstance`, this never asks a lazy proxy for its class."""
    return issubclass(type(value), kinds)


def variables(scopes: Iterable[Mapping[str, Any]]) -> list[tuple[str, Any]]:
    """Named objects, best names first: plain variables, then items and attributes, then `self`."""
    direct: list[tuple[str, Any]] = []
    inner: list[tuple[str, Any]] = []
    own: list[tuple[str, Any]] = []
    for scope in scopes:
        for name, value in list(scope.items()):
            if not isinstance(name, str) or name.startswith("_") or name in ("In", "Out"):
                continue
            label = type(value).__name__ if name == "self" else name
            found = [(label, value)] if is_a(value, _WANTED) else list(_contents(label, value))
            (own if name == "self" else direct if is_a(value, _WANTED) else inner).extend(found)
    return [*direct, *inner, *own]


def _contents(name: str, value: object, depth: int = 2) -> Iterator[tuple[str, Any]]:
    items: Iterable[tuple[str, Any]]
    if type(value) in (list, tuple):
        sequence: Any = value
        items = ((f"{name}[{i}]", item) for i, item in enumerate(sequence[:_MAX_ITEMS]))
    elif is_a(value, dict):
        mapping: Any = value
        pairs = list(islice(dict.items(mapping), _MAX_ITEMS))
        items = ((f"{name}[{key!r}]", item) for key, item in pairs if type(key) in (str, int))
    elif is_a(value, (type, ModuleType, FunctionType)):
        return
    else:
        try:
            attributes = list(object.__getattribute__(value, "__dict__").items())
        except AttributeError:
            return
        items = ((f"{name}.{key}", item) for key, item in attributes if not str(key).startswith("_"))
    for position, (label, item) in enumerate(items):
        if is_a(item, Tensor):
            if item.requires_grad or is_a(item, nn.Parameter):
                yield label, item
        elif is_a(item, _WANTED):
            yield label, item
        elif depth > 1 and position < 50 and type(item) in (list, tuple, dict):
            yield from _contents(label, item, depth - 1)


def unwrap(module: nn.Module) -> nn.Module:
    for name, child in internals.children(module).items():
        if name in _WRAPPED or (name == "module" and is_a(module, _PARALLEL)):
            return unwrap(child)
    return module


def members(name: str, model: nn.Module) -> list[Member]:
    """The model itself and all that it holds; what is properly registered comes first."""
    found: list[Member] = []
    seen: set[int] = set()
    strays: list[Member] = []

    def visit(path: str, module: nn.Module, owner: nn.Module | None, hidden_in: str) -> None:
        if id(module) in seen:
            return
        seen.add(id(module))
        found.append(Member(path, module, owner, hidden_in))
        for key, tensor in internals.own_tensors(module).items():
            if tensor is not None:
                found.append(Member(f"{path}.{key}", tensor, module, hidden_in))
        inner = unwrap(module)
        for key, child in internals.children(module).items():
            if child is not None:
                visit(path if unwrap(child) is inner else f"{path}.{key}", child, module, hidden_in)
        for key, value in list(vars(module).items()):
            label = f"{path}.{key}"
            if is_a(value, Tensor) and value.requires_grad:
                strays.append(Member(label, value, module, label))
            elif key not in _MODULE_INTERNALS and type(value) in (list, tuple, dict):
                strays.extend(Member(item, held, module, label) for item, held in _contents(label, value))

    visit(name, model, None, "")
    for stray in strays:  # grows while hidden modules are visited
        if is_a(stray.value, nn.Module):
            visit(stray.name, stray.value, stray.owner, stray.hidden_in)
        elif is_a(stray.value, Tensor):
            found.append(stray)
    return found


def sole_leaf(tensor: Tensor, limit: int = 6) -> Tensor | None:
    """The leaf that `tensor` was computed from, if there is only one and it is a few ops away."""
    node = tensor.grad_fn
    for _ in range(limit):
        if node is None or hasattr(node, "variable"):
            return getattr(node, "variable", None)
        sources = [source for source, _ in node.next_functions if source is not None]
        node = sources[0] if len(sources) == 1 else None
    return None
