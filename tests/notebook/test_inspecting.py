"""The line magic."""

import pytest
from IPython.core.error import UsageError


@pytest.mark.parametrize("expression", ["net", "optimizer", "", "net  # the model"])
def test_it_lists_the_parameters(run, capsys, expression):
    assert run(f"%gradcheck {expression}").success
    assert "weight" in capsys.readouterr().out


def test_it_sees_a_functions_local_variables(run, capsys):
    assert run("def look(inner):\n    %gradcheck inner\nlook(net)").success
    assert "inner.weight" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("nett", "NameError"), ("net(", "SyntaxError"), ("3", "int"), ("--out r", "%%gradcheck")],
)
def test_a_bad_expression_is_a_one_line_error(run, capsys, line, complaint):
    assert isinstance(run(f"%gradcheck {line}").error_in_exec, UsageError)
    [message] = capsys.readouterr().err.splitlines()
    assert complaint in message


def test_with_no_model_it_points_to_the_cell_magic(run, capsys):
    run("del net, optimizer")
    assert not run("%gradcheck").success
    assert "found no model" in capsys.readouterr().err
