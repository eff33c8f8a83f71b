"""Chooses which folds a view opens."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

from gradwidget.findings import Finding
from gradwidget.render.graph.folding import Fold, Tree, join
from gradwidget.render.labels import shared_path

_SHOWN_WHOLE = 18
_MODULE_BOXES = 18
_BOXES_ABOVE = 4
_BOXES_BELOW = 5
_PARAMETERS_SHOWN = 4


def inside(fold: Fold) -> list[Fold]:
    """A fold's children, opened further while one of them holds most of what there is to see."""
    if fold.size <= _SHOWN_WHOLE and fold.kind != "repeat":
        return list(_nodes(fold))
    folds = list(fold.children)
    while True:
        largest = max(folds, key=lambda each: each.size)
        fits = len(folds) + len(largest.children) <= _MODULE_BOXES
        dominates = largest.kind == "module" and 2 * largest.size > fold.size and fits
        if not largest.children or not (dominates or len(folds) == 1):
            return folds
        index = folds.index(largest)
        folds[index : index + 1] = largest.children


def focus_of(finding: Finding, tree: Tree, parameter_nodes: dict[str, int]) -> list[int]:
    """The few nodes that tell a finding's story, the most telling first. A repeated fault shows once."""
    flow = tree.flow
    blamed = {node for node in finding.nodes if node in tree.position}
    named = [parameter_nodes[name] for name in finding.parameters if name in parameter_nodes]
    cuts = [edge for edge in flow.faulty_cuts if edge.target in blamed] or [
        edge for edge in flow.faulty_cuts if edge.source in blamed
    ]
    if not cuts:
        first = sorted(blamed - set(named), key=tree.position.__getitem__)[:2]
        return first + (named if len(named) <= _PARAMETERS_SHOWN else named[: 0 if first else 2])
    target = min((edge.target for edge in cuts), key=tree.position.__getitem__)
    sources = [edge.source for edge in cuts if edge.target == target]
    starved = flow.upstream(sources).intersection(named)
    return [target, *sources[:2], *(sorted(starved) if len(starved) <= 2 else ())]


def around(tree: Tree, focus: Sequence[int], named: Sequence[int]) -> list[Fold]:
    """Opens the way to `focus` and to the losses, and folds the rest together until it fits on a screen."""
    if tree.root.size <= _BOXES_ABOVE + _BOXES_BELOW:
        return list(_nodes(tree.root))
    hot = sorted(tree.position[node] for node in (*focus, *tree.flow.losses[:3]))
    marked = sorted(tree.position[node] for node in named)
    centre = tree.position[focus[0]]
    folds = list(_opened(tree.root, hot, marked))
    above = _squeeze([fold for fold in folds if fold.start < centre], _BOXES_ABOVE, centre, hot, marked)
    below = _squeeze([fold for fold in folds if fold.start >= centre], _BOXES_BELOW, centre, hot, marked)
    return above + below


def _squeeze(
    folds: list[Fold], room: int, centre: int, hot: Sequence[int], marked: Sequence[int]
) -> list[Fold]:
    """Merges neighbours that hold nothing `hot`: the deepest first, and then the farthest from `centre`."""

    def reluctance(index: int) -> tuple[int, int, int]:
        first, second = folds[index : index + 2]
        depth = len(shared_path(first.path, second.path))
        mixes_models = depth == 0 and bool(first.path or second.path)
        mixes_fates = _holds(first, marked) != _holds(second, marked) and depth > 0
        # A box that mixes unlike things misleads, so it is worth some extra boxes to avoid one.
        return 4 * mixes_models + mixes_fates, -depth, -abs(first.stop - centre)

    while True:
        cold = [not _holds(fold, hot) for fold in folds]
        pairs = (index for index in range(len(folds) - 1) if cold[index] and cold[index + 1])
        index = min(pairs, key=reluctance, default=None)
        if index is None or len(folds) <= room + reluctance(index)[0]:
            return folds
        folds[index : index + 2] = [_merge(*folds[index : index + 2])]


def _opened(fold: Fold, hot: Sequence[int], marked: Sequence[int]) -> Iterator[Fold]:
    for is_hot, run in groupby(fold.children, lambda child: _holds(child, hot)):
        if is_hot:
            for child in run:
                yield from _opened(child, hot, marked) if child.children else [child]
        elif fold.kind == "repeat":
            yield from (join(list(same), "repeat") for _, same in groupby(run, lambda f: _holds(f, marked)))
        else:
            yield from run


def _merge(first: Fold, second: Fold) -> Fold:
    parts = [part for fold in (first, second) for part in (fold.children if fold.kind == "span" else [fold])]
    return join(parts if len(parts) <= _MODULE_BOXES else [first, second])


def _holds(fold: Fold, positions: Sequence[int]) -> bool:
    return bisect_left(positions, fold.start) < bisect_left(positions, fold.stop)


def _nodes(fold: Fold) -> Iterator[Fold]:
    for child in fold.children:
        yield from _nodes(child) if child.children else [child]
