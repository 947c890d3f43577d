"""Making `import mindspore` give `opsmith.mindspore`."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from opsmith.mindspore.unsupported import unsupported


def install() -> None:
    """From now on, and in this process only, hide any other package called `mindspore`."""
    sys.meta_path.insert(0, _Importer())


class _Importer:
    """Gives the same module under both names, so that there is one `Tensor` class."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        top, *parts = name.split(".")
        if top != "mindspore":
            return None
        found: object = importlib.import_module("opsmith.mindspore")
        for part in parts:
            found = getattr(found, part, None)
        if not isinstance(found, ModuleType):
            raise ModuleNotFoundError(unsupported(name), name=name)
        return ModuleSpec(name, self, loader_state=found)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave Python to make a placeholder: it would overwrite the real module's `__spec__`."""

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
