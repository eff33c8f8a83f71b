"""Gives each thread that trains a loop of its own."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from types import FrameType

import torch

from gradwidget.capture.backward.call import BackwardCall
from gradwidget.capture.events import BackwardRequest
from gradwidget.capture.loop.measurement import Measurement
from gradwidget.capture.loop.run import Run
from gradwidget.capture.loop.training import TrainingLoop
from gradwidget.capture.runtime import internals


class _Assigned(threading.local):
    """A thread's own loop, and the one whose step it is running."""

    loop: TrainingLoop | None = None
    stepping: TrainingLoop | None = None


class Loops:
    """The training loops of a run. There is one, unless threads train side by side."""

    def __init__(self, run: Run, measurements: Sequence[type[Measurement]]) -> None:
        self._run, self._measurements = run, measurements
        self._assigned = _Assigned()
        self.all = [TrainingLoop(run, measurements)]
        self._first_thread = threading.get_ident(), internals.next_sequence_number()

    def current(self) -> TrainingLoop:
        """A thread that has not trained, such as one of DataParallel's, works for the first loop."""
        return self._assigned.loop or self.all[0]

    def own(self) -> TrainingLoop:
        return self._assigned.loop or self._assign()

    def backward_starts(
        self, request: BackwardRequest, frame: FrameType, can_trace: bool
    ) -> BackwardCall | None:
        return (self._assigned.loop or self._assign()).backward_starts(request, frame, can_trace)

    def _assign(self) -> TrainingLoop:
        # The loop of a thread that has ended goes on, as when each step gets a new thread.
        loop = next((loop for loop in self.all if not loop.own.is_elsewhere), None)
        if loop is None:
            self.all.append(loop := TrainingLoop(self._run, self._measurements))
        ident, sequence_number = self._first_thread
        loop.sequence_number = sequence_number if threading.get_ident() == ident else 0
        loop.own.thread, self._assigned.loop = threading.current_thread(), loop
        return loop

    def step_starts(self, optimizer: torch.optim.Optimizer, has_closure: bool, frame: FrameType) -> bool:
        """A step belongs with the backward call that it follows, which may be another thread's."""
        loop = own = self._assigned.loop
        if loop is None or not (loop.own.in_iteration or len(self.all) == 1):
            loop = self._waiting_for(optimizer) or self.own()
        self._assigned.stepping = loop
        loop.steps.start(optimizer, has_closure, frame)
        return loop.steps.in_arithmetic and loop is own

    def stepping(self) -> TrainingLoop:
        return self._assigned.stepping or self.current()

    def _waiting_for(self, optimizer: torch.optim.Optimizer) -> TrainingLoop | None:
        tensors = (tensor for group in optimizer.param_groups for tensor in group["params"])
        owners = {leaf.row.owner for leaf in map(self._run.registry.find_leaf, tensors) if leaf and leaf.row}
        return next((loop for loop in self.all if loop.own in owners), None)
