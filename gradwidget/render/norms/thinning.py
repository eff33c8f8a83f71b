"""Shortens a long history for drawing, without losing a spike, a dip or a gap."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradwidget.result import NO_GRADIENT

Rows = NDArray[np.intp]

GAPS = ("none", "zero", "NaN or inf")
"""The norms that a log scale has no place for."""


@dataclass(frozen=True)
class Kept:
    """Row numbers, with a line for each bucket and a column for each series, or -1 where there is none."""

    lowest: Rows
    highest: Rows
    gaps: tuple[Rows, ...]


def bucket_edges(iterations: NDArray[np.int64], most: int) -> Rows:
    """Splits the rows into buckets that cover about as many iterations each."""
    if len(iterations) <= most:
        return np.arange(len(iterations) + 1)
    starts = np.searchsorted(iterations, np.linspace(iterations[0], iterations[-1] + 1, most + 1)[:-1])
    return np.unique(np.append(starts, len(iterations)))


def keep_norms(values: NDArray[Any], edges: Rows) -> Kept:
    buckets = []
    for start, stop in pairwise(edges):
        block = values[start:stop]
        finite = np.isfinite(block)
        gaps = (block == NO_GRADIENT, block == 0, ~finite)
        buckets.append(_pick(block, finite & (block > 0), gaps, start))
    return _stack(buckets)


def keep_losses(losses: NDArray[np.float64], known: NDArray[np.bool_], edges: Rows) -> Kept:
    """A loss may be zero or negative, so its only gap is a value that is not finite."""
    column, finite = losses[:, None], np.isfinite(losses)[:, None]
    drawn, broken = known[:, None] & finite, known[:, None] & ~finite
    return _stack([_pick(column[a:b], drawn[a:b], (broken[a:b],), a) for a, b in pairwise(edges)])


def line_rows(kept: Kept, column: int) -> list[int]:
    """The rows that a series' line goes through, in order, with one -1 wherever it breaks off."""
    rows = np.sort(np.stack([kept.lowest[:, column], kept.highest[:, column]], axis=1), axis=1).ravel()
    return [int(row) for row in rows[np.diff(rows, prepend=-1) != 0]]


def _pick(
    block: NDArray[Any], drawn: NDArray[np.bool_], gaps: tuple[NDArray[np.bool_], ...], start: int
) -> list[Rows]:
    any_drawn = drawn.any(axis=0)
    return [
        np.where(any_drawn, start + np.where(drawn, block, np.inf).argmin(axis=0), -1),
        np.where(any_drawn, start + np.where(drawn, block, -np.inf).argmax(axis=0), -1),
        *(np.where(gap.any(axis=0), start + gap.argmax(axis=0), -1) for gap in gaps),
    ]


def _stack(buckets: list[list[Rows]]) -> Kept:
    lowest, highest, *gaps = (np.stack(rows) for rows in zip(*buckets, strict=True))
    return Kept(lowest, highest, tuple(gaps))
