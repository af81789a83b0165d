"""A message keeps its cause apart from its flags, so that the app never has to show one."""

import ast
import pickle
import re
from functools import cache
from pathlib import Path

import pytest

import centile
from centile.messages import how
from centile.options import Adapt, Fit, Score, declared_options

ROOT = Path(centile.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z]|`centile|centile [a-z]+ [A-Z-]|in Python|\w= ")
NOT_IN_THE_APP = """
    cli options analysis/clinical analysis/simulation analysis/evaluation/compare api/clinical
    api/demo api/images data/group_labels io/map_folder methods terms model/course_charts
    model/harmonizing model/images model/planning model/sampling model/summary model/ties
    published/lms
    api/model:_to_score api/model:curves api/model:_figures
    api/model:_refuse_images api/models:fit
    data/selection:_years data/where:_conditions data/where:_limit data/where:with_settings
    model/course_choice:followed model/course_choice:_repeats model/course_choice:_check_enough
    model/curves:settings model/sex_codes:with_sex_codes model/sex_codes:_declared
    model/submodel:combined io/writing:_workbook reports/figures:save_figures
""".split()
"""Their flags belong to commands and options that the app does not offer."""


@cache
def parsed(path):
    return ast.parse(path.read_text("utf-8"))


def calls_of_how(tree):
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", "") == "how"]


def flags_in_causes(path):
    tree = parsed(path)
    place = path.relative_to(ROOT).with_suffix("").as_posix()
    apart = {node for call in calls_of_how(tree) for node in ast.walk(call.args[0])}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # A docstring.
            apart.add(node.value)
        elif isinstance(node, ast.FunctionDef) and f"{place}:{node.name}" in NOT_IN_THE_APP:
            apart |= set(ast.walk(node))
    if not any(f"{place}/".startswith(f"{skipped}/") for skipped in NOT_IN_THE_APP):
        for node in set(ast.walk(tree)) - apart:
            # A flag alone is an argument, for the message of some other function.
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and FLAG.search(text) and len(text.split()) > 2:
                yield f"{place}:{node.lineno}"


def test_no_message_that_the_app_can_reach_has_a_flag_in_its_cause():
    """Put the words about a flag into `how`."""
    assert [found for path in ROOT.rglob("*.py") for found in flags_in_causes(path)] == []


def test_the_options_that_answer_a_message_exist():
    known = {"model"}.union(*map(declared_options, (Fit, Score, Adapt)))
    trees = (parsed(path) for path in ROOT.rglob("*.py"))
    given = [each for tree in trees for call in calls_of_how(tree) for each in call.args[1:]]
    named = {each.value for each in given if isinstance(each, ast.Constant)}
    assert {"where", "sex_codes", "guards"} <= named <= known


def test_the_parts_survive_adding_and_pickling():
    text = "Odd. " + how("Use --a", "a", plain="Say", columns=["x"]) + how(" or --b", "b") + "."
    for message in (text, pickle.loads(pickle.dumps(centile.InputError(text))).message):
        assert (message, message.cause) == ("Odd. Use --a or --b.", "Odd. Say.")
        assert (message.options, message.columns) == (("a", "b"), ("x",))
    assert centile.InputError("Plain.").message.cause == "Plain."


def test_a_guard_says_what_would_answer_it(cohort):
    with pytest.raises(centile.InputError, match="--where diagnosis=VALUE") as caught:
        centile.fit(cohort.assign(diagnosis=["control", "patient"] * 450))
    message = caught.value.message
    assert (message.options, message.columns) == (("where",), ("diagnosis",))
    assert "patient (450)" in message.cause
    assert not FLAG.search(message.cause)
