"""no-update: gradients arrive, yet the weights stay put."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gradwidget.diagnose import sources
from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.ownership import built_at
from gradwidget.diagnose.wording import count, note_at, subject, verb, where
from gradwidget.findings import Finding, Note, Severity
from gradwidget.recording import Place

_ENOUGH_STEPS = 3
_LONGER_THAN_ACCUMULATION = 16
_COARSE = ("bfloat16", "float16")
# Beside the largest gradient in the model, a smaller one than this may be only rounding noise.
_NOISE = 1e-2


def _fed(evidence: Evidence, indices: tuple[int, ...] | range) -> list[int]:
    return [index for index in indices if evidence.ever_nonzero[index] and index not in evidence.explained]


def cleared_before_step(evidence: Evidence) -> Iterator[Blame]:
    for optimizer in evidence.stepping:
        fed = _fed(evidence, optimizer.parameters)
        location = where(optimizer.cleared_at)
        notes = note_at("The step is at", optimizer.step_at) if location else ()
        if fed and optimizer.emptied_steps > optimizer.audited_steps / 2:
            message = (
                f"the gradients of {subject(evidence, fed)} are cleared after backward and before "
                f"`{optimizer.name}.step()` can use them"
            )
            fix = "keep the order `zero_grad()`, `backward()`, `step()`."
            if location is None:
                fix = (
                    "look between `backward()` and `step()` for what empties them, such as clipping to a "
                    "norm of 0."
                )
        elif fed and optimizer.wasted_passes >= max(_ENOUGH_STEPS, optimizer.audited_steps / 2):
            message = (
                f"gradients are cleared between backward calls, so `{optimizer.name}.step()` uses only the "
                "last batch of each group"
            )
            fix = "to accumulate gradients, call `zero_grad()` only right after `step()`."
        else:
            continue
        evidence.explained.update(fed)
        label = "throws the gradients away" if location else "finds no gradients"
        yield Blame(
            Finding(
                "no-update",
                "error",
                message,
                fix,
                location or where(optimizer.step_at),
                evidence.names(fed),
                label,
                notes,
            )
        )


def never_stepped(evidence: Evidence) -> Iterator[Blame]:
    recording = evidence.recording
    calls = recording.backward_calls
    if evidence.stepping or calls < _ENOUGH_STEPS or recording.skipped_steps:
        return
    still = [
        i for i in _fed(evidence, range(len(evidence.parameters))) if evidence.parameters[i].changed is False
    ]
    still = [
        i
        for i in still
        if evidence.parameters[i].received >= _ENOUGH_STEPS and evidence.parameters[i].incarnations == 1
    ]
    for incident in evidence.incidents("update-dropped"):
        if incident.value is not None and incident.value.parameter in still:
            meant = [i for i in still if evidence.parameters[i].grad_read]
            message = (
                f"the update for {subject(evidence, meant)} is computed but never stored, so nothing "
                f"changed in {count(calls, 'backward call')}"
            )
            fix = "write into the tensor itself, under `with torch.no_grad():`, as in `p -= rate * p.grad`."
            label = "makes a new tensor and leaves the parameter as it was"
            evidence.explained.update(still)
            yield Blame(
                Finding(
                    "no-update", "error", message, fix, where(incident.place), evidence.names(meant), label
                )
            )
            return
    held = [index for index in still if index in evidence.held]
    if not held or evidence.studies_inputs or any(p.changed for p in evidence.parameters if p.received):
        return
    parameters = [evidence.parameters[index] for index in held]
    optimizer = recording.optimizers[parameters[0].optimizers[-1]]
    # Fisher information and pruning scores also run backward with no step, but they read the gradients.
    is_measuring = any(p.grad_read for p in parameters) and (
        not optimizer.zeroed or any(p.trained_before for p in parameters)
    )
    is_accumulating = recording.cleared_calls < 2 and calls < _LONGER_THAN_ACCUMULATION
    backward = where(evidence.backward_place_for(held[0]))
    step = sources.step_in_loop(recording.sources, backward, optimizer.name)
    if is_measuring or (is_accumulating and not (step and recording.ending == "finished")):
        return
    evidence.explained.update(held)
    message = (
        f"backward ran {count(calls, 'time')}, but `{optimizer.name}.step()` never did, so "
        f"{subject(evidence, held)} never changed"
    )
    fix = f"call `{optimizer.name}.step()`, with its parentheses, after `backward()`."
    if step is not None:
        fix = (
            "check the condition in front of the step, as in `(i + 1) % n == 0`, and step once more after "
            "the loop for the batches left over."
        )
    notes = note_at("The step is never reached, or is skipped every time, at", step)
    names = evidence.names(held)
    severity: Severity = "warning" if is_accumulating else "error"
    yield Blame(Finding("no-update", severity, message, fix, backward, names, "no step follows", notes))


def step_without_backward(evidence: Evidence) -> Iterator[Blame]:
    recording = evidence.recording
    if recording.backward_calls or recording.incidents or "compiled" in recording.blind_spots:
        return
    for optimizer in evidence.stepping:
        parameters = [evidence.parameters[index] for index in optimizer.parameters]
        if optimizer.steps > 1 and not any(p.received or p.changed for p in parameters):
            message = (
                f"`{optimizer.name}` stepped {count(optimizer.steps, 'time')}, but `backward()` never ran, "
                "so nothing changed"
            )
            fix = "call `loss.backward()`, with its parentheses, before the step."
            if recording.grad_calls:
                fix = (
                    "`autograd.grad` returns gradients without storing them: assign them to `.grad`, or "
                    "call `loss.backward()`."
                )
            names = evidence.names(optimizer.parameters)
            yield Blame(
                Finding(
                    "no-update", "error", message, fix, where(optimizer.step_at), names, "finds no gradients"
                )
            )


def zero_rate(evidence: Evidence) -> Iterator[Blame]:
    for optimizer in evidence.stepping:
        groups = [group for group in optimizer.groups if _fed(evidence, group.parameters)]
        idle = [
            g
            for g in groups
            if g.idle_steps >= max(_ENOUGH_STEPS if not g.highest_rate else 10, optimizer.steps / 2)
        ]
        if not idle:
            continue
        fed = [index for group in idle for index in _fed(evidence, group.parameters)]
        evidence.explained.update(fed)
        group, who = idle[0], subject(evidence, fed)
        location, label = where(optimizer.step_at), "moves nothing"
        fix = "give the optimizer a learning rate above zero."
        if group.highest_rate:
            message = (
                f"the learning rate fell from {group.highest_rate:.3g} to {group.rate:.3g}, so {who} stood "
                f"still for the last {group.idle_steps:,} of {optimizer.steps:,} steps"
            )
            fix = (
                "check that the schedule's length matches how often `scheduler.step()` runs: each batch, "
                "or each epoch."
            )
        else:
            message = f"the learning rate was 0 in all {optimizer.steps:,} steps, so {who} never changed"
            if group.scheduled:
                fix = (
                    "call `scheduler.step()` after each `optimizer.step()`: a warm-up schedule starts at "
                    "zero."
                )
        notes = note_at(f"`{optimizer.name}` was built at", built_at(evidence, optimizer))
        severity: Severity = (
            "info" if len(idle) < len(groups) else "warning" if group.highest_rate else "error"
        )
        yield Blame(Finding("no-update", severity, message, fix, location, evidence.names(fed), label, notes))


def rounded_away(evidence: Evidence) -> Iterator[Blame]:
    """Steps ran on real gradients, and left the weights the same to the last bit."""
    if not len(evidence.values):
        return
    peaks = np.where(np.isfinite(evidence.values), evidence.values, 0).max(axis=0, initial=0)
    for optimizer in evidence.stepping:
        fed = _fed(evidence, optimizer.parameters)
        floor = max(_NOISE * max((peaks[index] for index in fed), default=0), 1e-5)
        stuck = [
            index
            for index in fed
            if evidence.parameters[index].changed is False
            and min(optimizer.steps, evidence.parameters[index].received) >= _ENOUGH_STEPS
            and peaks[index] > floor
        ]
        if not stuck or not all(group.highest_rate != 0 for group in optimizer.groups):
            continue
        evidence.explained.update(stuck)
        first = evidence.parameters[stuck[0]]
        rate = next(group.highest_rate for group in optimizer.groups if stuck[0] in group.parameters)
        message = (
            f"{subject(evidence, stuck)} {verb(stuck, 'gets', 'get')} gradients, but did not change at all "
            f"in {count(optimizer.steps, 'step')}"
        )
        notes: tuple[Note, ...] = ()
        if first.dtype in _COARSE:
            label = f"each update is likely too small for {first.dtype} to hold, and is rounded away"
            fix = f"keep the weights in float32, and use `torch.autocast` to compute in {first.dtype}."
        elif all(evidence.parameters[index].changed is False for index in fed) and not optimizer.uses_closure:
            label = "leaves the weights as they were"
            fix = (
                "raise the learning rate, and check that nothing shrinks the gradients or restores the "
                "weights after the step."
            )
        else:
            continue
        if rate is not None:
            notes = (
                Note(
                    f"The learning rate is at most {rate:.3g}, and the gradient norm of `{first.name}` "
                    f"reaches {peaks[stuck[0]]:.3g}."
                ),
            )
        yield Blame(
            Finding(
                "no-update",
                "warning",
                message,
                fix,
                where(optimizer.step_at),
                evidence.names(stuck),
                label,
                notes,
            )
        )


def undone_update(evidence: Evidence) -> Iterator[Blame]:
    """Other values are copied over the weights straight after most steps."""
    by_line: dict[Place | None, list[int]] = {}
    for index in _fed(evidence, range(len(evidence.parameters))):
        parameter = evidence.parameters[index]
        traced_steps = min(parameter.received, evidence.recording.traced_calls)
        if parameter.undone_updates >= max(_ENOUGH_STEPS, 0.9 * traced_steps - 1):
            by_line.setdefault(parameter.undone_at, []).append(index)
    for place, indices in by_line.items():
        evidence.explained.update(indices)
        message = f"each update of {subject(evidence, indices)} is overwritten before anything uses it"
        fix = "load weights once, before the loop. If this copies between two models, check the direction."
        label, names = "copies other values over what the step wrote", evidence.names(indices)
        yield Blame(Finding("no-update", "error", message, fix, where(place), names, label))


def restarted_model(evidence: Evidence) -> Iterator[Blame]:
    """Each update is applied to new random weights, so none of them lasts."""
    restarted = [
        index
        for index in sorted(evidence.stepped - evidence.explained)
        if (parameter := evidence.parameters[index]).model
        and parameter.created_at is not None
        and not parameter.is_copy
        and parameter.received == parameter.incarnations >= _ENOUGH_STEPS
    ]
    if restarted and evidence.recording.iterations >= 2 * _ENOUGH_STEPS + 2:
        first = evidence.parameters[restarted[0]]
        location = sources.assignment(evidence.recording.sources, first.model) or where(first.created_at)
        message = f"`{first.model}` is built anew for every step, so each update is lost"
        fix = "build the model and its optimizer once, before the loop."
        yield Blame(
            Finding(
                "no-update",
                "warning",
                message,
                fix,
                location,
                evidence.names(restarted),
                "starts again from random weights",
            )
        )
