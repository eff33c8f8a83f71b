"""Follows the training loop: backward calls, optimizer steps, and the iterations that they make up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from gradwidget.capture import internals, measure, probes
from gradwidget.capture.backward import BackwardCall, GraphExaminer
from gradwidget.capture.distributed import process_rank
from gradwidget.capture.history import Reading, Timeline, take_reading
from gradwidget.capture.incidents import Incidents
from gradwidget.capture.passes import Entry
from gradwidget.capture.registry import Registry, describe
from gradwidget.capture.schedule import Schedule
from gradwidget.capture.shadow import Shadow
from gradwidget.capture.sites import Sites, callers
from gradwidget.capture.switches import Switches
from gradwidget.capture.tracer import Tracer
from gradwidget.capture.tracked import Leaf, TrackedOptimizer
from gradwidget.capture.updates import UpdateAudit, note_rates
from gradwidget.options import Host, Options, StopRun
from gradwidget.recording import Place

_THOROUGH_CALLS_PER_LINE = 2
_MAX_NOVELTIES = 32  # of each kind; a model that never repeats itself must not be traced for ever
_LONGEST_ACCUMULATION = 256


class Training:
    def __init__(self, options: Options, host: Host, on_fault: Callable[[Exception], None]) -> None:
        self._options = options
        self.sites = Sites(host)
        self.registry = Registry(self.sites, host.namespace)
        self.shadow = Shadow(self.registry)
        self.switches = Switches(self.sites)
        self.incidents = Incidents(self.registry, self.shadow, lambda: self.iterations + 1)
        self.tracer = Tracer(self.sites, self.registry, self.shadow, self.switches, self.incidents)
        self.examiner = GraphExaminer(
            self.sites, self.registry, self.shadow, self.tracer, self.switches, self.incidents, on_fault
        )
        self.timeline = Timeline(self._numbers_arrived)
        self.audit = UpdateAudit(self.registry)
        self.schedule = Schedule(always=options.trace == "all")
        self.blind_spots: set[str] = set()
        self.packages: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.tracing = True
        self.in_own_thread = True
        self.in_plain_step = False
        self.limit_reached = False
        self.iterations = 0
        self.revision = 0
        self._calls_from: Counter[int] = Counter()
        self._novelties: dict[str, set[object]] = {"received": set(), "zero": set(), "missing": set()}
        self._last_columns: list[int] = []
        self._last_gradient: tuple[Leaf, int, int] | None = None
        self._thorough_owed = 0
        self._entries: list[Entry] = []
        self._readings: list[Reading] = []
        """The readings that the latest step used."""
        self._stepped: set[TrackedOptimizer] = set()
        self._step: tuple[TrackedOptimizer, int, bool] | None = None
        self._scaler: Any = None
        self._cleared_at: Place | None = None
        self._reads_at_close = 0
        self._updates_bypass_versions = False
        self._ever_lost: set[int] = set()
        self._adds_to_last = False
        self._step_code: object = None
        self._switch_state = self.switches.state
        self.rank: tuple[int, int] | None = None

    @property
    def wants_mode(self) -> bool:
        return self.tracing and not self.in_plain_step

    def something_changed(self) -> None:
        self.schedule.something_changed(was_tracing=self.tracing)
        self.tracing = True

    def _is_novel(self, kind: str, what: object) -> bool:
        seen = self._novelties[kind]
        if what in seen or len(seen) >= _MAX_NOVELTIES:
            return False
        seen.add(what)
        return True

    def _plan_next(self) -> None:
        traced = self.tracing
        self.tracing = self.schedule.trace_next(was_tracing=traced) or self.limit_reached
        if traced and not self.tracing:
            self._stop_tracing()

    def _stop_tracing(self) -> None:
        self.tracing = False
        self.tracer.forget()
        self.audit.reset()
        self.registry.prune()

    def trace_overflowed(self) -> None:
        """So many ops without a backward call are most likely evaluation; wait for training to resume."""
        if self._options.trace == "all":
            self.shadow.age()
        else:
            self.blind_spots.add("overflow")
            self._stop_tracing()

    def on_started(self, _: None, frame: FrameType) -> None:
        self.registry.survey(self.registry.variables(frame))

    def on_optimizer_built(self, optimizer: torch.optim.Optimizer, frame: FrameType) -> None:
        note = self.registry.optimizer(optimizer)
        note.created_at = note.created_at or self.sites.place(frame)
        if self._is_novel("missing", id(note.created_at)):
            self.something_changed()

    def on_zero_grad(self, owner: Any, frame: FrameType) -> None:
        if self.tracing:
            self._cleared_at = self.sites.place(frame)
            if isinstance(owner, torch.optim.Optimizer):
                self.registry.optimizer(owner).zeroed = True

    def on_loss_scaled(self, scaler: Any, frame: FrameType) -> None:
        self._scaler = scaler

    def on_scaler_updated(self, scaler: Any, frame: FrameType) -> None:
        if self.timeline.open and scaler.is_enabled():  # it skipped the step
            self.counts["skipped"] += 1
            self._close_iteration()
            self._plan_next()

    def on_process_started(self, process: Any, frame: FrameType) -> None:
        if not any("dataloader" in outer.f_code.co_filename for outer in callers(frame)):
            self.blind_spots.add("processes")

    def on_backward_starts(self, arguments: Any, frame: FrameType) -> BackwardCall | None:
        if any(isinstance(root, Tensor) and internals.is_transformed(root) for root in arguments[0]):
            return None
        self._leave_abandoned_step(frame)
        if self.timeline.open and self._step is None and not self.counts["steps"]:
            self._look_for_manual_update()
        if self.limit_reached:
            raise StopRun
        if not self.in_own_thread:
            self.blind_spots.add("threads")
        place = self.sites.place(frame)
        call = BackwardCall.parse(
            arguments, place, self.iterations + 1, self.wants_mode and self.in_own_thread
        )
        if not self._calls_from[id(place)]:
            self.packages.update(self.sites.site(outer).package for outer in callers(frame))
            self.rank = self.rank or process_rank()
            self.something_changed()
        if call.traced:
            call.thorough = self._calls_from[id(place)] < _THOROUGH_CALLS_PER_LINE or self._thorough_owed > 0
        self._calls_from[id(place)] += call.traced or not self._calls_from[id(place)]
        if len(call.roots) == 1 and call.roots[0].numel() == 1:
            call.loss = measure.total(call.roots[0])
        if 0 < self.examiner.begin(call, frame) < _MAX_NOVELTIES:
            self.something_changed()
        if self.tracing:
            self.registry.enrol_related_optimizers(frame)
            if call.accumulates:
                self.audit.backward_starts(new_iteration=not self.timeline.open)
        version = internals.version
        call.before = [
            (leaf, tensor, (gradient := tensor.grad), 0 if gradient is None else version(gradient))
            for leaf in self.registry.rows
            if (tensor := leaf.ref()) is not None and tensor.requires_grad and tensor.is_leaf
        ]
        if not self.timeline.open:
            self._entries, self._stepped = [], set()
        self._adds_to_last = self._still_holds_last_gradient()
        return call

    def _still_holds_last_gradient(self) -> bool:
        if self._last_gradient is None or not self.timeline.open:
            return False
        leaf, identity, version = self._last_gradient
        gradient = None if leaf.tensor is None else leaf.tensor.grad
        return gradient is not None and (id(gradient), internals.version(gradient)) == (identity, version)

    def on_backward_failed(
        self, outcome: tuple[BackwardCall | None, BaseException], frame: FrameType
    ) -> None:
        call, error = outcome
        if call is not None:
            self.examiner.unhook(call)
            self.examiner.failed(call, error, frame)
            self.counts["failed"] += 1
            self.revision += 1

    def on_backward_ended(self, outcome: tuple[BackwardCall | None, Any], frame: FrameType) -> None:
        call, result = outcome
        if call is None:
            return
        self.examiner.unhook(call)
        leaves, gradients = (
            self._fresh_gradients(call, frame) if call.accumulates else self._returned(call, result)
        )
        reading = None
        if call.accumulates or (leaves and not self.counts["backward"] and not call.creates_graph):
            reading = self._read(leaves, gradients)
            reading.loss, reading.origin, reading.accumulates = call.loss, call.place, self._adds_to_last
            reading.in_grad = call.accumulates
            reading.evidence = call.forward_blowup, call.probe
        known_passes = len(self.examiner.log)
        entry = self.examiner.end(call, reading)
        if call.thorough and call.accumulates:
            self._thorough_owed -= 1
        self.tracer.thorough = self._thorough_owed > 0 or self.counts["backward"] < 1
        self.revision += len(self.examiner.log) != known_passes
        if entry is not None:
            entry.received.update(leaf.index for leaf in leaves if leaf.index is not None)
            self._entries.append(entry)
        if call.accumulates:
            self._count_backward(call, leaves, gradients)
        else:
            self.counts["grad"] += 1
        self.counts["traced"] += call.traced
        if reading is not None:
            self._advance(reading, call)

    def _fresh_gradients(self, call: BackwardCall, frame: FrameType) -> tuple[list[Leaf], list[Tensor]]:
        leaves, gradients = [], []
        for leaf, tensor, old, version in call.before:
            gradient = tensor.grad
            if gradient is not None and (gradient is not old or internals.version(gradient) != version):
                leaves.append(leaf)
                gradients.append(gradient)
        columns = [leaf.index or 0 for leaf in leaves]
        if columns != self._last_columns or not columns:
            lost = frozenset(self._last_columns).difference(columns)
            if self._is_novel("received", hash(tuple(columns))) or self._lost_first_time(lost):
                self.something_changed()
            self._last_columns = columns
            if not call.traced:  # a model may have been replaced since the last trace
                new = [
                    (self.registry.leaf(t), t.grad) for t in probes.walk(call.roots)[1] if t.grad is not None
                ]
                new = [(leaf, gradient) for leaf, gradient in new if leaf.index is None and leaf.is_weight]
                self.registry.enrol([leaf for leaf, _ in new], frame)
                leaves += [leaf for leaf, _ in new]
                gradients += [gradient for _, gradient in new]
        return leaves, gradients

    def _lost_first_time(self, columns: frozenset[int]) -> bool:
        new = columns - self._ever_lost
        self._ever_lost |= new
        return bool(new)

    def _returned(self, call: BackwardCall, result: Any) -> tuple[list[Leaf], list[Tensor]]:
        pairs = [
            (leaf, gradient)
            for target, gradient in zip(call.targets, result or (), strict=False)
            if gradient is not None and (leaf := self.registry.find_leaf(target)) and leaf.index is not None
        ]
        for leaf, _ in pairs:
            leaf.queried = True
        return [leaf for leaf, _ in pairs], [gradient for _, gradient in pairs]

    def _read(self, leaves: list[Leaf], gradients: list[Tensor]) -> Reading:
        if self.tracing:
            self.audit.compare_values([leaf for leaf in self.registry.rows if leaf.checksum is None])
            for leaf in leaves:
                describe(leaf)
        reading = take_reading([leaf.index or 0 for leaf in leaves], gradients, now=self.tracing)
        reading.iteration = self.iterations + 1
        return reading

    def _count_backward(self, call: BackwardCall, leaves: list[Leaf], gradients: list[Tensor]) -> None:
        self.counts["backward"] += 1
        self.counts["cleared"] += bool(self.timeline.open) and not self._adds_to_last
        for leaf in leaves:
            leaf.received += 1
        if leaves:
            self._last_gradient = leaves[-1], id(gradients[-1]), internals.version(gradients[-1])
        if self.tracing:
            self.audit.backward_ended(leaves, call.place)
            self.audit.remember_gradients(self.registry.rows)

    def _advance(self, reading: Reading, call: BackwardCall) -> None:
        if self._scaler is not None and (scale := internals.loss_scale(self._scaler)) is not None:
            reading.scale = measure.total(scale)
            self.counts["scaled"] += 1
        self._scaler = None
        self.timeline.add(reading)
        self.shadow.clock += 1
        if self.tracing:
            self.shadow.age()
        if self._step is not None:
            self.in_plain_step = True  # the closure has run; the rest is the optimizer's own arithmetic
        elif self._stepped:  # the optimizers ran from hooks, during backward
            self._close_iteration()
        elif not self.counts["steps"] or len(self.timeline.open) > _LONGEST_ACCUMULATION:
            self.audit.written_since()
            self._count_iterations()
            self._plan_next()

    def _count_iterations(self) -> None:
        """Open readings count as iterations unless an update that would merge them is still to be expected."""
        waiting = self.timeline.open
        expects_update = self.timeline.updates_seen or bool(self.registry.optimizers)
        is_repeating = len(waiting) > 1 and not waiting[-1].accumulates and not self.incidents.gradient_reads
        counts = not expects_update or is_repeating or len(waiting) > _LONGEST_ACCUMULATION
        self.iterations = self.timeline.closed + (len(waiting) if counts else 0)
        self.limit_reached = self.iterations >= (self._options.iterations or float("inf"))

    def _close_iteration(self) -> None:
        self._readings = self.timeline.open
        self.timeline.close()
        self._reads_at_close = self.incidents.gradient_reads
        self._count_iterations()
        if self.iterations & (self.iterations - 1) == 0:  # at 1, 2, 4, 8...
            self.audit.compare_values(
                [leaf for leaf in self.registry.rows if leaf.received and not leaf.changed]
            )
            self.revision += 1

    def _look_for_manual_update(self) -> None:
        written = self.audit.written_since()
        trained = (
            [leaf for leaf in self.registry.rows if leaf.received or leaf.queried] if self.tracing else []
        )
        if self.tracing:
            moved = self.audit.compare_values(trained)
            self._updates_bypass_versions |= bool(moved) and not written
            written = bool(moved)
            self.audit.consumed(moved, self.timeline.open)
        if written or (self._updates_bypass_versions and not self.tracing):
            self.counts["manual"] += 1
            self._close_iteration()

    def _numbers_arrived(self, reading: Reading) -> None:
        changed = self.examiner.judge(reading) and self._is_novel("missing", ("blowup", reading.iteration))
        if 0.0 in reading.norms:
            zeros = frozenset(c for c, norm in zip(reading.columns, reading.norms, strict=True) if norm == 0)
            changed |= self._is_novel("zero", zeros)
        if changed:
            self._thorough_owed, self.tracer.thorough = 1, True
            self.revision += 1
            self.something_changed()

    def _leave_abandoned_step(self, frame: FrameType) -> None:
        """A step that raised never reported its end."""
        if self._step is not None and not internals.in_backward():
            if not any(
                id(outer) == self._step[1] and outer.f_code is self._step_code
                for outer in callers(frame.f_back)
            ):
                self._step, self.in_plain_step = None, False

    def on_step_starts(self, step: tuple[torch.optim.Optimizer, bool], frame: FrameType) -> None:
        optimizer, has_closure = step
        self._leave_abandoned_step(frame)
        if self._step is not None:
            return  # steps nest, as in Lookahead; only the outermost counts
        note = self.registry.optimizer(optimizer)
        if note.step_at is None:
            self.something_changed()
        if self.tracing or note.index is None:
            self.registry.enrol_optimizer(note, frame)
            note.step_at = self.sites.place(frame)
        note.uses_closure |= has_closure
        self._step, self._step_code = (note, id(frame), has_closure), frame.f_code
        self.in_plain_step = not has_closure
        self._switch_state = self.switches.state
        if not has_closure:
            self._supply(note)

    def _supply(self, note: TrackedOptimizer) -> None:
        """Find out which gradients a step is about to use."""
        follows_other = not self.timeline.open and bool(self._stepped) and note not in self._stepped
        readings = self._readings if follows_other else self.timeline.open
        if internals.in_backward() or not readings or self.tracing or note.assigns_gradients:
            self._read_assigned(note, readings, follows_other)
            readings = readings or self.timeline.open
        if self.tracing and readings:
            if not note.uses_closure and not internals.in_backward():
                self.audit.check_supply(note, readings, self._cleared_at)
                if self.incidents.gradient_reads == self._reads_at_close:
                    self.audit.count_wasted(note, readings, self._cleared_at)
            if not note.assigns_gradients:
                self.audit.consumed(note.leaves, readings)

    def _read_assigned(self, note: TrackedOptimizer, readings: list[Reading], follows_other: bool) -> None:
        """Record gradients that were put in `.grad` by hand, as with `torch.func` or master weights."""
        from_backward = {column for reading in readings if reading.in_grad for column in reading.columns}
        pairs = [
            (leaf, gradient)
            for leaf in note.leaves
            if leaf.index not in from_backward
            and (tensor := leaf.tensor) is not None
            and (gradient := tensor.grad) is not None
            and self.audit.is_new(leaf, gradient, same_tensor=note.assigns_gradients or not from_backward)
        ]
        for leaf, _ in pairs:
            leaf.received += 1
        note.assigns_gradients |= bool(pairs)
        if not follows_other and (pairs or not readings):
            self.timeline.add(self._read([leaf for leaf, _ in pairs], [gradient for _, gradient in pairs]))

    def on_step_ended(self, optimizer: torch.optim.Optimizer, frame: FrameType) -> None:
        if self._step is None or self._step[1] != id(frame):
            return
        note, _, has_closure = self._step
        self._step, self.in_plain_step = None, False
        self.switches.state = self._switch_state  # switches go unwatched inside a step
        if has_closure:
            self._supply(note)
        note.steps += 1
        self.counts["steps"] += 1
        note_rates(note, optimizer.param_groups)
        self._stepped.add(note)
        for entry in self._entries:
            entry.stepped.add(note.index or 0)
        if self.tracing and note.step_at is not None:
            for leaf in note.leaves:
                node = None if leaf.tensor is None else self.shadow.known(leaf.tensor)
                if node is not None and node.memory is not None:
                    node.memory.record("step", note.step_at)
        if self.timeline.open and not internals.in_backward():
            self._close_iteration()
            self._plan_next()
