"""not-optimized: a parameter gets gradients, but no optimizer that steps holds it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from gradwidget.diagnose import sources
from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.wording import in_library, listing, note_at, subject, verb, where
from gradwidget.findings import Finding, Location, Note, Severity
from gradwidget.recording import Optimizer, Parameter


def built_at(evidence: Evidence, optimizer: Optimizer) -> Location | None:
    history = evidence.recording.sources
    made = optimizer.created_at
    if made is not None and made.library is None and made.user is not None:
        return made.user
    return sources.assignment(history, optimizer.name) or sources.call(history, optimizer.type) or where(made)


def _looks_like_weight(parameter: Parameter) -> bool:
    """A lasting scalar or vector that nobody reads the gradient of is hardly an input."""
    is_lasting = parameter.incarnations == 1 and parameter.received >= 3
    return parameter.is_weight or (is_lasting and len(parameter.shape) <= 1 and not parameter.grad_read)


def _left_out(evidence: Evidence) -> list[int]:
    return [
        index
        for index, parameter in enumerate(evidence.parameters)
        if parameter.received
        and not parameter.changed
        and _looks_like_weight(parameter)
        and index not in evidence.stepped
        and index not in evidence.explained
        and (index not in evidence.differentiated or not (parameter.hidden_in or not parameter.is_weight))
    ]


def wrong_tensors(evidence: Evidence) -> Iterator[Blame]:
    """An optimizer holds only frozen tensors, and unfreezing them would not be the repair."""
    left_out = _left_out(evidence)
    for optimizer in evidence.stepping if left_out else ():
        held = [evidence.parameters[index] for index in optimizer.parameters]
        if not held or any(p.requires_grad or p.received or p.changed for p in held):
            continue
        shapes, models = {p.shape for p in held}, {p.model for p in held}
        if not any(p.is_weight or p.used_at for p in held):
            meant = [index for index in left_out if evidence.parameters[index].shape in shapes]
            label = "was given copies, which take no part in the model"
            fix = (
                "give it the parameters themselves, from `parameters()` or `named_parameters()`. "
                "`state_dict()`, `.data` and `.detach()` give copies that get no gradients."
            )
        else:
            meant = [index for index in left_out if evidence.parameters[index].model in models]
            # A small frozen part beside a large trainable one is more likely frozen by mistake.
            if _size(held) <= _size(evidence.parameters[index] for index in meant):
                continue
            label = "was given only the parameters that are frozen now"
            fix = "build the optimizer after the model's last change, such as adding adapters or a new head."
        if meant:
            evidence.explained.update(meant, optimizer.parameters)
            location = built_at(evidence, optimizer) or where(optimizer.step_at)
            notes = note_at(f"`{optimizer.name}` steps at", optimizer.step_at)
            message, names = _headline(evidence, meant), evidence.names(meant)
            yield Blame(Finding("not-optimized", "error", message, fix, location, names, label, notes))


def _size(parameters: Iterable[Parameter]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters)


def _headline(evidence: Evidence, indices: list[int]) -> str:
    return (
        f"{subject(evidence, indices)} {verb(indices, 'gets', 'get')} gradients, but no optimizer that steps "
        f"holds {verb(indices, 'it', 'them')}"
    )


def not_optimized(evidence: Evidence) -> Iterator[Blame]:
    if not evidence.stepping:
        return
    left_out = _left_out(evidence)
    # Held and stepped, yet nowhere in the model: the optimizer was built for weights that are gone.
    replaced = [
        index
        for index in evidence.starved - evidence.explained
        if evidence.parameters[index].used_at is None
        and any(
            evidence.parameters[index].shape[1:] == evidence.parameters[other].shape[1:] for other in left_out
        )
    ]
    groups: dict[tuple[str, object], list[int]] = {}
    for index in left_out:
        groups.setdefault(_reason(evidence.parameters[index], bool(replaced)), []).append(index)
    for (reason, _), indices in groups.items():
        evidence.explained.update(indices, replaced if reason == "replaced" else ())
        yield Blame(_describe(evidence, reason, indices, replaced))


def _reason(parameter: Parameter, has_replaced: bool) -> tuple[str, object]:
    if parameter.created_in_forward and parameter.incarnations > 1:
        return "rebuilt", parameter.created_at
    if parameter.hidden_in:
        return "hidden", parameter.hidden_in
    if has_replaced:
        return "replaced", None
    if parameter.optimizers:
        return "idle", parameter.optimizers
    return "missing", parameter.model


def _describe(evidence: Evidence, reason: str, indices: list[int], replaced: list[int]) -> Finding:
    recording, names = evidence.recording, evidence.names(indices)
    parameters = [evidence.parameters[index] for index in indices]
    first, them = parameters[0], verb(names, "it", "them")
    optimizer = next(
        (o for o in evidence.stepping if not set(o.parameters).isdisjoint(replaced)), evidence.stepping[0]
    )
    built = built_at(evidence, optimizer)
    message = _headline(evidence, indices)
    severity: Severity = "error"
    notes = note_at(f"`{optimizer.name}` steps at", optimizer.step_at)
    if reason == "rebuilt":
        location, label = where(first.created_at), "makes new random weights on every call"
        fix = "create the layer once, in `__init__`, and only call it in `forward`."
        if first.is_copy:
            severity, label = "info", "makes a parameter from the same values on every call"
            fix = f"if it is a fixed kernel, pass `requires_grad=False`. Otherwise {fix}"
    elif reason == "hidden":
        location = sources.assignment(recording.sources, first.hidden_in)
        label = f"`parameters()` does not look inside `{first.hidden_in}`"
        fix = (
            "keep layers in `nn.ModuleList` or `nn.ModuleDict`, and tensors in `nn.Parameter` or "
            "`nn.ParameterList`."
        )
        if first.name == first.hidden_in:
            label, fix = "is a plain tensor, which `parameters()` leaves out", "wrap it in `nn.Parameter`."
    elif reason == "replaced":
        location, label = where(first.created_at), "makes new parameters after the optimizer was built"
        if location is not None and not any(
            p.model == first.model and p.received
            for p in map(evidence.parameters.__getitem__, evidence.stepped)
        ):
            rebuilt = sources.assignment(recording.sources, first.model)
            location = (
                rebuilt if rebuilt and not sources.is_after(recording.sources, built, rebuilt) else location
            )
        if location is None:
            location, label = built, "was given other parameters than the ones in use now"
        stale = Note(
            f"`{optimizer.name}` still holds {listing(evidence.names(replaced))}, which the loss no longer "
            "uses."
        )
        notes = (stale, *(note_at("It was built at", built) if location != built else ()))
        fix = "build the optimizer after the model's last change, and again whenever the model is replaced."
    elif reason == "idle":
        idle = recording.optimizers[first.optimizers[-1]]
        place = evidence.backward_place_for(indices[0])
        location, label = where(place), f"makes the gradients, but `{idle.name}` never steps"
        fix, notes = f"call `{idle.name}.step()` after backward.", (*in_library(place), *notes)
        if not idle.zeroed and _is_fixed_on_purpose(evidence, parameters):
            severity = "info"
    else:
        location, label = built, f"was not given {them}"
        fix = (
            f"add {them} to the optimizer, for example with `add_param_group`. If "
            f"{verb(names, 'it', 'they')} should stay fixed, which looks the same at run time, call "
            "`.requires_grad_(False)` to save the work."
        )
        unfrozen = where(first.unfrozen_at) or _unfrozen_after(evidence, built, first)
        late = unfrozen or where(first.created_at if optimizer.created_at is None else None)
        notes = (*note_at(f"{verb(names, 'It', 'They')} became trainable later, at", late), *notes)
        severity = "info" if not unfrozen and _is_fixed_on_purpose(evidence, parameters) else "warning"
    location = location or where(optimizer.step_at)
    return Finding("not-optimized", severity, message, fix, location, names, label, notes)


def _unfrozen_after(evidence: Evidence, built: Location | None, parameter: Parameter) -> Location | None:
    history = evidence.recording.sources
    line = sources.unfreezing(history)
    shares_model = any(evidence.parameters[index].model == parameter.model for index in evidence.stepped)
    return line if shares_model and sources.is_after(history, line, built) else None


def _is_fixed_on_purpose(evidence: Evidence, parameters: list[Parameter]) -> bool:
    """Signs of a fixed network that gradients only pass through, such as a critic or a feature extractor."""
    modules = [module for parameter in parameters if (module := evidence.module(parameter.module))]
    trained = [evidence.parameters[index] for index in evidence.stepped]
    trained_modules = [module for parameter in trained if (module := evidence.module(parameter.module))]
    in_eval = bool(modules) and not any(module.training for module in modules)
    is_pretrained = any(m.package not in ("", "torch") for m in evidence.modules_around(parameters[0].name))
    return (
        any(parameter.trained_before or parameter.grad_read for parameter in parameters)
        or (
            in_eval
            and (
                any(m.training for m in trained_modules)
                or parameters[0].model not in {p.model for p in trained}
            )
        )
        or (
            not any(parameter.model for parameter in trained)  # an input is being optimised
            and bool(modules)
        )
        or (is_pretrained and len(parameters) > len(trained))
    )
