"""inplace-modified and graph-reused: backward needs a value that was overwritten, or already freed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gradwidget.diagnose import sources
from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.flow import Flow, members
from gradwidget.diagnose.wording import TRACE_ALL, in_library, note_at, op_text, seen_at, value_name, where
from gradwidget.findings import Finding
from gradwidget.recording import Incident


def overwritten_value(evidence: Evidence) -> Iterator[Blame]:
    for incident in evidence.incidents("overwritten"):
        flow = evidence.flows[incident.pass_index or 0]
        value, reader = incident.value, incident.reader
        needer = op_text(reader.made_by) if reader else "backward"
        what = f"`{value.name}`" if value and value.name else "a value"
        notes = (*note_at("The old value is needed for the gradient of", reader.made_at),) if reader else ()
        notes += seen_at(incident.place, incident.iteration)
        label = "overwrites it in place"
        fix = (
            "make a new tensor instead: `x = x + y` for `x += y`, `inplace=False`, or `.clone()` before "
            "the write."
        )
        if value is None:
            location, label = where(reader.made_at if reader else incident.place), ""
            fix = f"{fix} {TRACE_ALL}" if not flow.graph.traced else fix
        else:
            location, notes = where(value.made_at), (*in_library(value.made_at), *notes)
        if (
            value is not None
            and value.parameter is not None
            and evidence.parameters[value.parameter].is_weight
        ):
            fix = "change the weight before the forward pass or after `backward()`, not between them."
        if value is not None and value.made_by == "step":
            label = "updates the weights in place, between a forward pass and its backward"
            fix = "run every `backward()` before this step, or compute the later loss again after it."
            if reader is not None and any(op.place == reader.made_at and op.spent_by for op in flow.ops):
                fix = (
                    "`.detach()` whatever is carried over from the last iteration, or compute it again "
                    "after the step."
                )
        message = f"{what} was changed in place after {needer} had saved it for backward"
        names = (value.name,) if value and value.parameter is not None else ()
        finding = Finding(
            "inplace-modified", "error", message, fix, location, names, label, notes, incident.iteration
        )
        places = [found.made_at for found in (value, reader) if found]
        yield Blame(
            finding,
            flow,
            tuple(i for i, op in enumerate(flow.ops) if op.place in places and op.kind == "op"),
            incident.fatal,
        )


def refused_write(evidence: Evidence) -> Iterator[Blame]:
    for incident in evidence.incidents("leaf-write", "view-write"):
        value = incident.value
        what = f"`{value.name}`" if value and value.name else "this tensor"
        if incident.kind == "leaf-write":
            message = (
                f"{what} is a leaf that requires grad, and is written to in place while gradients are on"
            )
            fix = (
                "if this is an update or an initialisation, put it under `with torch.no_grad():`. If it is "
                "part of the forward pass, write to a `.clone()` or use the op that makes a new tensor."
            )
        else:
            message = f"{what} is a view that autograd does not allow to be changed in place"
            fix = "`.clone()` it first, or use the op that makes a new tensor."
        names = (value.name,) if value and value.parameter is not None else ()
        finding = Finding(
            "inplace-modified",
            "error",
            message,
            fix,
            where(incident.place),
            names,
            "writes in place",
            in_library(incident.place),
            incident.iteration,
        )
        yield Blame(finding, fatal=incident.fatal)


def freed_graph(evidence: Evidence) -> Iterator[Blame]:
    for incident in evidence.incidents("freed"):
        flow = evidence.flows[incident.pass_index or 0]
        behind = set(members(flow.reached))
        if not any(evidence.parameters[index].copied_to and index in evidence.explained for index in behind):
            yield _blame_carried(evidence, flow, incident)
        evidence.explained |= behind


def _carried(flow: Flow) -> list[int]:
    """The ops from an earlier backward call's graph that the new part of this one builds on."""

    def is_old(index: int) -> bool:
        op = flow.ops[index]
        return op.kind != "parameter" and (op.spent_by is not None or op.kind == "untraced")

    edge = [
        index
        for index in flow.connected
        if is_old(index)
        and (index in flow.graph.roots or any(not is_old(child) for child in flow.children[index]))
    ]
    # A mere view of a weight can be reused safely; what was computed through more ops cannot.
    return sorted(edge, key=lambda index: (-len(flow.upstream([index], live_only=True)), index))[:64]


def _blame_carried(evidence: Evidence, flow: Flow, incident: Incident) -> Blame:
    notes = seen_at(incident.place, incident.iteration)
    carried = _carried(flow)
    if not carried or not flow.graph.traced:
        message = "backward went through a graph that an earlier backward call had already freed"
        fix = f"`.detach()` whatever is carried over from the last iteration. {TRACE_ALL}"
        return Blame(
            Finding("graph-reused", "error", message, fix, where(incident.place)), flow, fatal=incident.fatal
        )
    op = flow.ops[carried[0]]
    root = flow.ops[flow.graph.roots[0]]
    message = f"{value_name(op)} still carries a graph that an earlier backward call has already freed"
    location, label = where(op.place), "is computed once here, and then used in more than one backward call"
    is_recurrent = any(other.place == op.place and other.age < op.age for other in flow.ops)
    if is_recurrent:
        message = (
            f"{value_name(op)} from the previous iteration still carries its graph, which backward has "
            "already freed"
        )
        label = "a result of this line is fed back in with its history"
    if op.kind == "untraced":
        location, label = (
            sources.assignment(evidence.recording.sources, op.variable),
            f"likely the cause: it {label}",
        )
    name = f"{op.variable}.detach()" if op.variable else ".detach()"
    fix = (
        f"use `{name}` if no gradient should flow back through it; otherwise compute it again for each "
        "backward call."
    )
    freed_elsewhere = op.spent_by is not None and op.spent_by.user != incident.place.user
    if freed_elsewhere and op is root:
        message = f"{value_name(op)} is differentiated twice, and the first call frees its graph"
        location, label = where(op.spent_by), "frees the graph that the next call needs"
        fix = (
            "call `backward()` once and read `.grad` afterwards, or run the forward pass again for the "
            "second call."
        )
    elif (
        freed_elsewhere
        and not is_recurrent
        and (op.age == root.age or not _has_worked_before(evidence, flow))
    ):
        message = f"two backward calls share the graph behind {value_name(op)}, and the first one frees it"
        fix = (
            f"add the losses and call `backward()` once, or use `{name}` in the loss that should not train "
            "through it."
        )
        if root.age:
            notes = (*note_at("The shared value is computed at", location), *notes)
            location, label = where(op.spent_by), "frees the graph that the next backward call needs"
    elif is_recurrent:
        fix = (
            "call `.detach()` on the value that you carry into the next iteration, such as a hidden state "
            "or a running loss."
        )
    elif re.search(r"\[\d+\]$", op.variable):
        holder = op.variable.rpartition("[")[0]
        fix = f"empty `{holder}` after each update, or `.detach()` what it keeps for later."
    elif carried[0] in flow.graph.roots:
        fix = "move the forward pass into the loop, so that each `backward()` gets a new loss."
    if op.spent_by is not None and where(op.spent_by) not in (location, where(incident.place)):
        notes = (*note_at("Its graph was freed by", op.spent_by), *notes)
    finding = Finding(
        "graph-reused",
        "error",
        message,
        fix,
        location or where(incident.place),
        (),
        label if location else "",
        notes,
        incident.iteration,
    )
    return Blame(finding, flow, (carried[0],), incident.fatal)


def _has_worked_before(evidence: Evidence, flow: Flow) -> bool:
    return any(other.graph.place == flow.graph.place for other in evidence.completed)
