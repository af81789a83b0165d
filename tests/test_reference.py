"""Every public name is documented, and its example runs. All the data are synthetic."""

import doctest
import inspect
import re
import runpy
import shlex
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import centile
from centile.analysis.simulation.synthetic import ATROPHIED
from centile.cli import COMMANDS, application, main
from centile.cli.commands import Job
from centile.options import Options, declared_options

hook = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs/reference_hook.py")))
PUBLIC = hook.public_objects()


def lacks(item):
    docstring = hook.docstring_of(item)
    described = {each.arg_name for each in docstring.params if each.description}
    parts = {name: name in described for name in hook.parameters_of(item)}
    parts["summary"] = docstring.short_description
    parts["returns"] = docstring.returns or inspect.isclass(item)
    parts["example"] = any(">>> " in each.description for each in docstring.examples)
    return [name for name, present in parts.items() if not present]


def test_every_public_name_has_its_parameters_returns_and_example():
    assert {"centile.fit", "Model.score", "Model.sites", "ZScorer.transform"} < PUBLIC.keys()
    assert {name: lacks(item) for name, item in PUBLIC.items() if lacks(item)} == {}


def test_a_bare_docstring_would_be_caught():
    def bare(table, *sources):
        """Only a summary."""

    assert lacks(bare) == ["table", "*sources", "returns", "example"]


def run_example(name, item, names):
    """Returns the names that the example leaves defined."""
    example = doctest.DocTestParser().get_doctest(item.__doc__, names, name, None, None)
    runner = doctest.DocTestRunner(
        False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert not runner.run(example, clear_globs=False).failed, name
    return example.globs


@pytest.fixture(scope="module")
def set_up():
    return run_example("centile", centile, {})


@pytest.mark.parametrize("name", [n for n in PUBLIC if re.fullmatch(r"centile\.(?!demo).*", n)])
def test_the_examples_run(name, set_up, tmp_path):
    with chdir(tmp_path):
        names = run_example(name, PUBLIC[name], set_up)
        for member, item in PUBLIC.items():
            if member.startswith(f"{name.removeprefix('centile.')}."):
                run_example(member, item, names)


def test_the_demo_finds_its_patients(tmp_path):
    # It is slow, so the one run of it is that of its example.
    with chdir(tmp_path):
        run_example("centile.demo", centile.demo, {"centile": centile})
    folder = tmp_path / "centile-demo"
    shifts = pd.read_csv(folder / "groups/shifts.csv")
    planted = shifts.measure.str.endswith(ATROPHIED)
    assert shifts["shift"][planted].max() < -1 < -0.4 < shifts["shift"][~planted].min()
    assert "synthetic-02" in (folder / "person.html").read_text(encoding="utf-8")
    assert (folder / "chart.png").stat().st_size > 10_000


def shown_help(words, capsys):
    assert main([*words, "--help"]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_an_example_that_parses(name, capsys):
    (line,) = re.findall(r"^ *centile .*", shown_help([name], capsys), re.MULTILINE)
    assert line.strip() == COMMANDS[name].example
    app = application([name])
    command, *_ = app.parse_args(shlex.split(line)[1:], exit_on_error=False)
    assert command is app[name].default_command


def test_help_lists_each_command_under_its_job(capsys):
    panels = re.split(r"^[╭┌+][─-] ", shown_help([], capsys), flags=re.MULTILINE)[1:]
    for job, panel in zip(Job, panels[: len(Job)], strict=True):
        assert panel.startswith(job.value)
        listed = re.findall(r"^[│|] (\w+)", panel, re.MULTILINE)
        assert listed == [name for name, entry in COMMANDS.items() if entry.job is job]


def test_each_options_help_is_written_as_sentences():
    kinds = [Options]
    for kind in kinds:
        kinds += kind.__subclasses__()
    helps = {option.help for kind in kinds[1:] for option in declared_options(kind).values()}
    assert [text for text in helps if not re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", text)] == []


def test_the_generated_pages_hold_every_name_and_option():
    python, commands = "\n".join(hook.python_page()), "\n".join(hook.commands_page())
    assert [name for name in PUBLIC if f"# {name}\n" not in python] == []
    assert [name for name in COMMANDS if f"### {name}\n" not in commands] == []
    assert "<code>threshold=2.5</code>" in python
    assert "<code>--no-guards</code>" in commands
    assert "--empty-" not in commands
    assert "'age&lt;70'" in commands
