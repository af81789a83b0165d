"""Every import counts here, even one inside a function or under TYPE_CHECKING."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import centile

ROOT = Path(centile.__file__).parent
LAYERS = """
    families terms solver distributions data io methods model published analysis reports api web cli
""".split()
ARRAYS_ONLY = {"families", "terms", "solver", "distributions", "methods"}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports_of(module):
    if module == "centile":  # It only lists the public names, each of which loads on first use.
        return
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def layer_of(module):
    return [*module.split("."), ""][1] if module.startswith("centile") else module.split(".")[0]


def test_there_is_no_import_cycle():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert len([*TopologicalSorter(graph).static_order()]) == len(MODULES) > 100


def test_imports_point_one_way():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == {"options", *LAYERS}
    for module in MODULES.keys() - {"centile.__main__"}:
        layer = layer_of(module)
        # A module at the top serves all the layers, so it may import none.
        forbidden = set(LAYERS[LAYERS.index(layer) + 1 :] if layer in LAYERS else LAYERS)
        forbidden |= {"pandas", "pathlib", "data", "io"} if layer in ARRAYS_ONLY else set()
        imported = {layer_of(name) for name in imports_of(module) if name != "io"}
        assert not imported & forbidden, module


def test_only_the_command_line_and_the_app_call_the_public_names():
    callers = {layer_of(module) for module in MODULES if "centile" in imports_of(module)}
    assert callers == {"cli", "web"}


def test_the_app_is_beside_the_command_line_and_holds_no_statistics():
    def used_by(layer):
        return {layer_of(name) for m in MODULES if layer_of(m) == layer for name in imports_of(m)}

    assert "web" not in used_by("cli")
    assert not used_by("web") & {"numpy", "scipy", "analysis", "model", *ARRAYS_ONLY - {"terms"}}


def test_fitting_and_scoring_never_go_back_to_the_table():
    inner = """
        adapting cells charts curves fitting guards images scoring site_checks site_effects
        site_estimates submodel summary
    """
    for name in inner.split():
        imported = set(imports_of(f"centile.model.{name}"))
        assert not imported & {"centile.data.table", "centile.io.reading"}, name
        assert "Selection" not in MODULES[f"centile.model.{name}"].read_text(encoding="utf-8")


def test_analyses_draw_nothing():
    drawing = {m for m in MODULES if {"matplotlib", "jinja2"} & set(map(layer_of, imports_of(m)))}
    assert set(map(layer_of, drawing)) == {"reports"}
