"""A folder's door: the names that its `__init__` lists.

Each name is imported on first use, so that a command which needs no JAX does not wait for it.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_door(package: str) -> bool:
    """Return False, and make the imports under `if lazy_door(__name__):` happen on first use.

    Python, type checkers and the import contracts thus read one list, which is also `__all__`.
    """
    module = sys.modules[package]
    statements = ast.parse(Path(str(module.__file__)).read_bytes()).body
    door = next(node for node in statements if isinstance(node, ast.If))
    imports = [node for node in door.body if isinstance(node, ast.ImportFrom)]
    homes = {name.name: str(node.module) for node in imports for name in node.names}
    names = sorted(name for name in homes if not name.startswith("_"))

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return vars(module).setdefault(name, getattr(import_module(homes[name]), name))

    vars(module).update(__getattr__=load, __dir__=names.copy, __all__=names)
    return False
