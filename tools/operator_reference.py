"""Rewrite the generated part of docs/operators.md from the operators' declarations."""

import importlib
import inspect
from itertools import groupby
from pathlib import Path

from opsmith import operators
from opsmith.operators.declaration import ANY

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"
MARK = "<!-- The rest is written by tools/operator_reference.py. -->\n"


def page():
    introduction = PAGE.read_text().partition(MARK)[0]
    return introduction + MARK + "".join(map(family, operators.FAMILIES))


def family(name):
    module = importlib.import_module(f"{operators.__name__}.{name}")
    if name in operators.NAMESPACES:
        members = {f"{name}.{x}": getattr(module, x) for x in module.__all__}
        members = {x: each for x, each in members.items() if x[:-1] not in members or x[-1] != "_"}
    else:
        members = {x: getattr(module, x) for x in module.__all__}
    rows = "".join(row(*member) for member in members.items())
    heading = "| operator | dtypes | result |\n| --- | --- | --- |\n"
    return f"\n## {name.capitalize()}\n\n{inspect.getdoc(module)}\n\n{heading}{rows}"


def row(name, operator):
    signature = inspect.signature(operator.function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    call = f"{name}{inspect.Signature(bare)}"
    return f"| `{call}` | {dtypes(operator)} | {' '.join(operator.__doc__.split())} |\n"


def dtypes(operator):
    phrases = []
    for allowed, names in groupby(operator.dtypes, operator.dtypes.get):
        listed = "any" if allowed == ANY else ", ".join(map(str, allowed))
        phrases.append(f"{', '.join(f'`{name}`' for name in names)}: {listed}")
    return "; ".join(phrases)


if __name__ == "__main__":
    PAGE.write_text(page())
