"""nonfinite-gradient, exploding-gradient and vanishing-gradient."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.flow import Flow
from gradwidget.diagnose.ownership import built_at
from gradwidget.diagnose.wording import (
    TRACE_ALL,
    count,
    in_library,
    note_at,
    op_text,
    seen_at,
    subject,
    where,
)
from gradwidget.findings import Finding, Note, Severity
from gradwidget.recording import Blowup

_SCALER_PATIENCE = 12  # halvings; GradScaler starts at 2**16
_GROWTH, _LOSS_GROWTH, _LARGE, _HUGE, _ABSURD = 1e3, 10, 1e2, 1e7, 1e11
_COLLAPSE, _TINY, _DEEP = 1e-4, 1e-7, 4


def _bad_rows(evidence: Evidence) -> list[int]:
    return np.flatnonzero(~np.isfinite(evidence.totals)).tolist()


def _amplifies_with_depth(flow: Flow) -> bool:
    sizes = [size for index in flow.layers if (size := flow.ops[index].grad_norm)]
    return len(sizes) >= _DEEP and sizes[0] > sizes[-1] / _COLLAPSE


def exploding_gradient(evidence: Evidence) -> Iterator[Blame]:
    norms, totals = evidence.recording.norms, evidence.totals
    rows = np.flatnonzero(np.isfinite(totals) & (totals > 0))
    if not len(rows):
        return
    first, peak = rows[0], rows[np.argmax(totals[rows])]
    overflowed = bool(np.any(~np.isfinite(totals[peak:]))) and not np.isfinite(totals[-1])
    signed = evidence.losses[np.isfinite(evidence.losses)]
    losses = np.abs(signed)
    late = losses[len(losses) // 2 :]
    loss_grew = len(losses) > 1 and np.median(late) > _LOSS_GROWTH * losses[0]
    stays_large = np.median(totals[rows[len(rows) // 2 :]]) > _LOSS_GROWTH * totals[first]
    has_grown = totals[peak] > max(_GROWTH * totals[first], _LARGE) and (
        overflowed or (loss_grew and stays_large)
    )
    is_amplified = totals[first] > _LARGE**2 and any(map(_amplifies_with_depth, evidence.completed[:4]))
    is_huge = totals[first] > (_HUGE if overflowed else _ABSURD) or is_amplified
    # Pruning scores can be huge too. With no optimizer and a falling loss, size alone is no symptom.
    only_measures = (
        not (evidence.recording.optimizers or overflowed) and len(losses) > 1 and losses[-1] < losses[0]
    )
    if not (has_grown or (is_huge and not only_measures)):
        return
    start, end = int(norms.iterations[first]), int(norms.iterations[peak])
    message = (
        f"the gradient norm grows from {totals[first]:.3g} in iteration {start:,} to {totals[peak]:.3g} in "
        f"iteration {end:,}"
    )
    fix = (
        "lower the learning rate, and scale the inputs and targets to about 1. `clip_grad_norm_` can limit "
        "the damage."
    )
    if not has_grown:
        message = f"the gradient norm is {totals[first]:.3g} from the first iteration"
        fix = (
            "scale the inputs and targets to about 1, and initialise the weights smaller or add "
            "normalisation layers."
        )
    runs_downhill = has_grown and len(signed) > 1 and signed[-1] < -losses[0]
    if runs_downhill:
        fix = (
            "the loss falls without limit: check its sign, and that nothing in it can be made as negative "
            "as the model likes."
        )
    notes: tuple[Note, ...] = ()
    if len(losses) > 1:
        notes += (
            Note(
                f"The loss goes from {signed[0]:.3g} to "
                f"{signed[-1]:.3g}{', and then overflows' if overflowed else ''}."
            ),
        )
    optimizer = next(iter(evidence.stepping), None)
    if optimizer is not None and (rate := optimizer.groups[0].highest_rate):
        notes += note_at(
            f"The learning rate reaches {rate:.3g}, and is first set at", built_at(evidence, optimizer)
        )
    largest = np.flatnonzero(evidence.values[peak] > totals[peak] / 100).tolist()
    evidence.explained.update(range(len(evidence.parameters)))
    location = where(optimizer.step_at if optimizer else evidence.backward_place)
    label = "each step overshoots further" if has_grown and optimizer and not runs_downhill else ""
    yield Blame(
        Finding(
            "exploding-gradient",
            "error",
            message + (", and then overflows" if overflowed else ""),
            fix,
            location,
            evidence.names(largest),
            label,
            notes,
            end,
        )
    )


def nonfinite_gradient(evidence: Evidence) -> Iterator[Blame]:
    recording, bad = evidence.recording, _bad_rows(evidence)
    if not bad:
        return
    last = len(evidence.totals) - 1
    streak = next((i for i in range(len(bad)) if bad[-1] - bad[i] == len(bad) - 1 - i), 0)
    row = bad[streak] if bad[-1] == last else bad[0]
    lasts = bad[-1] == last
    if recording.scaled:
        loss_is_broken = bool(recording.norms.has_loss[last]) and not np.isfinite(
            recording.norms.losses[last]
        )
        if not lasts or (last - row + 1 < _SCALER_PATIENCE and not loss_is_broken):
            return
    indices = np.flatnonzero(~np.isfinite(evidence.values[row])).tolist()
    if evidence.explained.issuperset(indices):
        return
    evidence.explained.update(indices)
    iteration = int(recording.norms.iterations[row])
    blowup = next((found for found in reversed(recording.blowups) if found.iteration <= iteration), None)
    if blowup is not None and blowup.iteration < iteration - (len(bad) > 1):
        blowup = None
    value = "NaN" if np.isnan(evidence.values[row]).any() else "infinite"
    message = f"the gradient of {subject(evidence, indices)} is {value} in iteration {iteration:,}"
    severity: Severity = "error" if lasts else "warning" if len(bad) > len(evidence.totals) / 2 else "info"
    place = evidence.backward_place_for(indices[0])
    notes = seen_at(place, iteration) if blowup else ()
    if not lasts:
        notes += (
            Note(f"This happened in {count(len(bad), 'iteration')}, and later gradients were finite again."),
        )
    if blowup is None or where(blowup.place) is None:
        what = f"It began in {op_text(blowup.op)}. " if blowup and blowup.op else ""
        fix = f"{what}Check the inputs with `torch.isfinite`, and lower the learning rate."
        fix = fix if recording.traced_calls >= recording.backward_calls else f"{fix} {TRACE_ALL}"
        yield Blame(
            Finding(
                "nonfinite-gradient",
                severity,
                message,
                fix,
                where(place),
                evidence.names(indices),
                notes=notes,
                iteration=iteration,
            )
        )
        return
    label, fix = _explain_blowup(blowup, is_scaled=recording.scaled)
    if not blowup.certain:
        label, notes = f"likely the cause: {label}", (*notes, Note(TRACE_ALL))
    finding = Finding(
        "nonfinite-gradient",
        severity,
        message,
        fix,
        where(blowup.place),
        evidence.names(indices),
        label,
        (*in_library(blowup.place), *notes),
        iteration,
    )
    for flow in sorted(evidence.flows, key=lambda flow: abs(flow.graph.first_iteration - iteration)):
        ops = tuple(i for i, op in enumerate(flow.ops) if op.place == blowup.place and op.name == blowup.op)
        if ops:
            yield Blame(finding, flow, ops)
            return
    yield Blame(finding)


def _explain_blowup(blowup: Blowup, *, is_scaled: bool) -> tuple[str, str]:
    name = op_text(blowup.op)
    if blowup.stage == "input":
        what = f"`{blowup.op}`" if blowup.op else "a tensor used here"
        return (
            f"{what} already holds {blowup.value}",
            "find the bad values with `torch.isfinite`, and remove or fill them before they enter the "
            "model. If they are weights, build the model again.",
        )
    if blowup.stage == "backward" and is_scaled:
        return f"the scaled gradient overflows in {name}, so GradScaler skips every step", (
            "call `scaler.update()` after each `scaler.step()`, so that the scale can fall. If it does, "
            "run this step in float32."
        )
    if blowup.stage == "forward" and blowup.value == "NaN" and blowup.op.strip("_") in ("mul", "add", "sub"):
        return f"{name} is the first op to give NaN, as `0 * inf` and `inf - inf` do", (
            "apply the mask with `masked_fill` or `torch.where`, not with arithmetic on inf."
        )
    if (
        blowup.stage == "forward"
        and blowup.value == "inf"
        and blowup.op.startswith(("masked_fill", "where", "full"))
    ):
        return f"{name} puts in inf, which later meets a zero or fills a whole row", (
            "mask with a large finite number, such as `torch.finfo(x.dtype).min`, and make sure that no "
            "row is masked entirely."
        )
    guard = "with `clamp` or by adding a small number such as `1e-6`"
    if blowup.stage == "forward":
        return f"{name} is the first op to give {blowup.value}", (
            f"keep its input inside the range where it is defined, {guard}, or use a stable form such as "
            "`log_softmax` or `logsumexp`. Masking the result afterwards does not protect the gradient."
        )
    return f"{name} has no finite slope at one of its inputs", (
        f"keep its input away from that point, {guard}, inside the call. Masking the result afterwards, "
        "as `torch.where` does, does not protect the gradient."
    )


def _fades(sizes: NDArray[Any]) -> bool:
    """Whether they fall gradually towards the input, and not at a single small gate such as LayerScale."""
    if len(sizes) < _DEEP or not sizes.all():
        return False
    rises = np.diff(np.log(sizes))
    return bool(sizes[0] < _COLLAPSE * sizes.max() and rises.max() < np.log(sizes.max() / sizes[0]) / 2)


def vanishing_gradient(evidence: Evidence) -> Iterator[Blame]:
    losses = evidence.losses
    if not len(evidence.values) or (len(losses) > 1 and abs(np.median(losses[-3:])) < abs(losses[0]) / 2):
        return
    # The best that each parameter ever does, so that a slow start or a poor batch counts for nothing.
    best = evidence.values.max(axis=0)
    # Behind a layer that starts at zero, as in LoRA, gradients are small for a reason that passes.
    best[(evidence.values[0] == 0) | np.array([p.sharded for p in evidence.parameters], bool)] = 0
    for flow in evidence.completed[:4]:
        layers = [
            kept
            for layer in map(flow.weights_of, flow.layers)
            if (kept := [i for i in layer if best[i] > 0 and i not in evidence.explained])
        ]
        sizes = np.array([best[layer].max() for layer in layers])
        if len(layers) < _DEEP or not np.isfinite(sizes).all():
            continue
        top = sizes.max()
        # Through time, the same weights come up at every step, so only the activations show the fall.
        uses = Counter(weight for index in flow.layers for weight in flow.weights_of(index))
        recurrent = [index for index in flow.layers if uses[flow.weights_of(index)[0]] > 1]
        activations = np.array([flow.ops[index].grad_norm or 0.0 for index in recurrent])
        is_collapsing = sizes[0] < _COLLAPSE * top and (_fades(sizes) or _fades(activations))
        if not (is_collapsing or top < _TINY):
            continue
        faint = [
            i
            for layer, size in zip(layers, sizes, strict=True)
            if size < 10 * _COLLAPSE * top or top < _TINY
            for i in layer
        ]
        evidence.explained.update(faint)
        first, last = (evidence.parameters[layer[0]] for layer in (layers[0], layers[int(sizes.argmax())]))
        message = (
            f"gradients fade with depth: {top:.2g} at `{last.name}`, but {sizes[0]:.2g} at `{first.name}`"
        )
        if not is_collapsing:
            message = f"gradients are at most {top:.2g} in all {len(layers)} layers"
        fix = (
            "use activations that do not saturate (ReLU, GELU) with a matching initialisation such as "
            "`kaiming_normal_`, or add normalisation layers or skip connections."
        )
        yield Blame(
            Finding(
                "vanishing-gradient",
                "warning",
                message,
                fix,
                where(first.used_at or flow.graph.place),
                evidence.names(faint),
                "the first layers barely learn",
            ),
            flow,
        )
        return
