"""Every notebook case: the right diagnosis, silence once repaired, and a run that nothing changed."""

import pytest

from tests.case_runner import CASES, Case, alarms, check_diagnosis, run_cells

FILES = sorted(CASES.rglob("*.py"))
BROKEN = [path for path in FILES if not Case(path.read_text()).is_healthy]


def run_both_ways(case, *, repaired):
    cells = case.cells(repaired=repaired)
    plain, checked = run_cells(cells, checked=False), run_cells(cells, checked=True)
    assert checked["report"]["complete"], checked["text"]
    assert (checked["errors"], checked["fingerprint"]) == (plain["errors"], plain["fingerprint"])
    return checked


@pytest.mark.parametrize("path", BROKEN, ids=lambda path: path.stem)
def test_broken_code_is_diagnosed(path):
    case = Case(path.read_text())
    outcome = run_both_ways(case, repaired=False)
    assert outcome["errors"], "the case's own verify cell finds nothing wrong"
    check_diagnosis(case, outcome)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_correct_code_gets_no_alarm(path):
    outcome = run_both_ways(Case(path.read_text()), repaired=True)
    assert not outcome["errors"]
    assert not alarms(outcome), outcome["text"]
