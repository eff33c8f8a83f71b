"""frozen: what should train has `requires_grad=False`."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gradwidget.diagnose import sources
from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.flow import Flow, members
from gradwidget.diagnose.wording import in_library, note_at, seen_at, subject, verb, where
from gradwidget.findings import Finding, Location, Note, Severity
from gradwidget.recording import Incident


def _explain(
    evidence: Evidence,
    indices: Collection[int],
    consequence: str,
    notes: tuple[Note, ...],
    severity: Severity,
) -> Finding:
    recording, names = evidence.recording, evidence.names(indices)
    parameters = [evidence.parameters[index] for index in sorted(indices)]
    message = (
        f"{subject(evidence, indices, adjective='frozen')} {verb(names, 'has', 'have')} "
        f"`requires_grad=False`, {consequence}"
    )
    fix = "call `.requires_grad_(True)` on the layers that should train, before building the optimizer."
    label = "freezes them" if len(names) > 1 else "freezes it"
    place = next((p.frozen_at for p in parameters if p.frozen_at), None)
    location: Location | None = where(place)
    if place is None and (
        original := next((p for p in evidence.parameters if p.frozen_at and not p.requires_grad), None)
    ):
        location = where(original.frozen_at)
        label = f"freezes `{original.model or original.name}`, and with it every copy made afterwards"
        fix = (
            "call `.requires_grad_(True)` on the copy. To keep reference weights, take "
            "`p.detach().clone()` of each instead of freezing the model."
        )
    elif place is not None:
        notes = (*in_library(place), *notes) if place.user else notes
    if _is_adapter_for_inference(evidence, names):
        fix = (
            "load a saved adapter with `is_trainable=True`, and give a new one's config "
            "`inference_mode=False`."
        )
        location = sources.adapter_for_inference(recording.sources) or location
        label = "likely the cause: it sets the adapter up for inference, which freezes it"
    elif location is None:
        location = sources.freezing(recording.sources, names)
        label = f"likely the cause: it {label}"
        notes = (Note(f"{verb(names, 'It was', 'They were')} already frozen when this code started."), *notes)
        if location is None:
            owners = [names[0], *(module.name for module in reversed(evidence.modules_around(names[0])))]
            made = (sources.assignment(recording.sources, name) for name in owners[len(names) > 1 :])
            location, label = (
                next(filter(None, made), None),
                "likely where it was made, frozen from the start",
            )
    stray = _stray_flag(evidence, indices)
    if stray is not None:
        notes = (*note_at(f"{verb(names, 'It was', 'They were')} frozen at", location), *notes)
        location, label, fix = stray[0] or location, stray[1], stray[2]
    return Finding("frozen", severity, message, fix, location, names, label if location else "", notes)


def _is_adapter_for_inference(evidence: Evidence, names: Collection[str]) -> bool:
    holders = {m.name for name in names for m in evidence.modules_around(name) if m.adapter_for_inference}
    return any(not any(p.requires_grad for p in evidence.parameters_in(holder)) for holder in holders)


def _stray_flag(evidence: Evidence, indices: Collection[int]) -> tuple[Location | None, str, str] | None:
    """An attempt to unfreeze that Python took for a new attribute."""
    history = evidence.recording.sources
    names = evidence.names(indices)
    for module in evidence.recording.modules:
        if module.stray_flag and any(name.startswith(f"{module.name}.") for name in names):
            label = f"sets a flag on the module `{module.name}`, which its parameters ignore"
            return (
                sources.assignment(history, ".requires_grad", value=True),
                label,
                "call `.requires_grad_(True)` on the module instead.",
            )
    for index in indices:
        if flag := evidence.parameters[index].stray_flag:
            label = f"sets an attribute named `{flag}`, which autograd ignores"
            return sources.assignment(history, f".{flag}"), label, "call `.requires_grad_(True)` instead."
    return None


def in_failed_pass(evidence: Evidence, flow: Flow, incident: Incident, meant: set[int]) -> Blame | None:
    """Backward raised, and no cut explains it."""
    in_graph = {index for index in members(flow.present) if not evidence.parameters[index].requires_grad}
    in_graph |= {op.parameter for op in flow.ops if op.parameter is not None and not op.live}
    optimizers = [set(optimizer.parameters) for optimizer in evidence.recording.optimizers]
    all_frozen = [held for held in optimizers if not any(evidence.parameters[i].requires_grad for i in held)]
    indices = (in_graph & meant) or in_graph or set().union(*all_frozen)
    trains_others = (
        any(evidence.parameters[i].requires_grad for i in evidence.held) and not in_graph & evidence.held
    )
    if not indices or (trains_others and not all_frozen and evidence.recording.backward_calls):
        return None
    notes = seen_at(incident.place, incident.iteration)
    finding = _explain(evidence, indices, "so the loss has nothing to train", notes, "error")
    return Blame(finding, flow, fatal=incident.fatal)


def frozen_target(evidence: Evidence) -> Iterator[Blame]:
    """A gradient was asked of a tensor that does not require one."""
    for incident in evidence.incidents("target-frozen", "missing-grad"):
        value = incident.value
        index = incident.parameter
        if value is None or (index is not None and index in evidence.explained):
            continue
        parameter = None if index is None else evidence.parameters[index]
        flow = None if incident.pass_index is None else evidence.flows[incident.pass_index]
        notes = note_at("Its gradient is asked for at", incident.place)
        name = f"`{value.name}`" if value.name else "a tensor"
        if (
            parameter is not None
            and index is not None
            and parameter.is_weight
            and not parameter.requires_grad
        ):
            finding = _explain(evidence, [index], "so it has no gradient to read", notes, "error")
        elif parameter is not None and parameter.requires_grad and incident.kind == "missing-grad":
            continue
        else:
            location = where(value.made_at) or sources.assignment(evidence.recording.sources, value.name)
            finding = Finding(
                "frozen",
                "error",
                f"{name} does not require grad, so no gradient is computed for it",
                f"call `.requires_grad_()` on {name} before the forward pass, and again whenever it is "
                "replaced.",
                location or where(incident.place),
                (value.name,) if value.name else (),
                "makes it without `requires_grad`" if location else "",
                notes if location else (),
                incident.iteration,
            )
        yield Blame(finding, flow, flow.graph.targets if flow else (), incident.fatal)


def frozen_but_wanted(evidence: Evidence) -> Iterator[Blame]:
    """Backward works, but the code shows that something frozen was meant to train."""
    frozen = {
        i
        for i, p in enumerate(evidence.parameters)
        if not p.requires_grad and not p.received and not p.changed
    }
    frozen -= evidence.explained
    for optimizer in evidence.stepping:
        notes = note_at(f"`{optimizer.name}` steps at", optimizer.step_at)
        if frozen.issuperset(optimizer.parameters) and optimizer.parameters:
            yield Blame(
                _explain(
                    evidence,
                    optimizer.parameters,
                    f"so `{optimizer.name}` has nothing to train",
                    notes,
                    "error",
                )
            )
            evidence.explained.update(optimizer.parameters)
            continue
        rates = [group.highest_rate for group in optimizer.groups]
        for group in optimizer.groups:
            has_own_rate = group.highest_rate and rates.count(group.highest_rate) == 1
            if group.parameters and frozen.issuperset(group.parameters) and has_own_rate:
                consequence = (
                    f"though `{optimizer.name}` has a learning rate of {group.highest_rate:.3g} just for "
                    f"{verb(group.parameters, 'it', 'them')}"
                )
                yield Blame(_explain(evidence, group.parameters, consequence, notes, "warning"))
                evidence.explained.update(group.parameters)
    frozen -= evidence.explained
    flagged = tuple(f"{module.name}." for module in evidence.recording.modules if module.stray_flag)
    meant = {
        i
        for i in frozen
        if evidence.parameters[i].stray_flag or evidence.parameters[i].name.startswith(flagged)
    }
    if meant and evidence.recording.backward_calls:
        evidence.explained |= meant
        yield Blame(_explain(evidence, meant, "though the code tries to switch it on", (), "error"))
