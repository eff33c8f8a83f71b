"""graph-cut and grad-disabled: `jacobian`, `torch.func.grad` or their kin gave zeros because of a cut."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradwidget.diagnose.evidence import Blame, Evidence
from gradwidget.diagnose.explain_cut import explain
from gradwidget.diagnose.flow import Flow, members
from gradwidget.diagnose.wording import is_same_line, note_at
from gradwidget.findings import Finding


def zero_filled(evidence: Evidence) -> Iterator[Blame]:
    for incident in evidence.incidents("zero-filled"):
        flow = evidence.flows[incident.pass_index or 0]
        by_input = _with_inputs_as_parameters(flow)
        cuts = by_input.cuts(by_input.present & ~by_input.reached)
        if not cuts:
            continue
        told = explain(evidence, flow, cuts[0])
        stopped = {index for cut in cuts for index in members(cut.parameters)}
        name = incident.value.name if incident.value else ""
        what = f"`{name}`" if name else "its input"
        if len(stopped) > 1:
            what = f"{what} and {len(stopped) - 1:,} more" if name else f"{len(stopped):,} of its inputs"
        finding = Finding(
            told.code,
            # A dictionary of all the weights often includes some that the model cuts off on purpose.
            "info" if by_input.reached else "warning",
            f"the function's result is cut off from {what}, so the derivative there is all zeros",
            told.fix,
            told.location,
            (name,) if name else (),
            told.label,
            (*told.notes, *note_at("The derivative is taken at", incident.place)),
        )
        line = flow.ops[cuts[0].op].place.user
        alike = (cut.op for cut in cuts[1:] if is_same_line(flow.ops[cut.op].place.user, line))
        yield Blame(finding, flow, (cuts[0].op, *alike))


def _with_inputs_as_parameters(flow: Flow) -> Flow:
    """Cuts are found in front of parameters, and here the inputs play that part."""
    positions = {target: position for position, target in enumerate(flow.graph.targets)}
    ops = tuple(replace(op, parameter=positions.get(index)) for index, op in enumerate(flow.ops))
    return Flow(replace(flow.graph, ops=ops))
