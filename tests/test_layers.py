import ast
from pathlib import Path

import centile

LAYERS = """
    families terms solver preparation fitted data methods figures model published evaluation images
    fitting transformer clinical reports simulation cli
""".split()
ARRAYS_ONLY = {"families", "terms", "solver", "preparation", "fitted", "methods"}


def test_imports_point_one_way():
    root = Path(centile.__file__).parent
    assert {path.parent.name for path in root.glob("*/__init__.py")} <= set(LAYERS)
    for path in set(root.glob("**/*.py")) - set(root.glob("__*__.py")):
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        # A module at the top that is not a layer serves them all, so it may import none.
        later = LAYERS[LAYERS.index(layer) + 1 :] if layer in LAYERS else LAYERS
        forbidden = {f"centile.{name}" for name in later}
        if layer in ARRAYS_ONLY:
            forbidden |= {"pandas", "pathlib", "centile.data"}
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert ".".join(module.split(".")[:2]) not in forbidden, f"{path}: {module}"
