"""Rewrite the generated part of docs/aclnn.md from the prototypes and the declarations."""

import inspect
from pathlib import Path

from opsmith.acl import catalogue
from opsmith.acl.functions import PUBLIC, RUNTIME
from opsmith.operators.aclnn import Product
from opsmith.operators.declaration import FLOATS

PAGE = Path(__file__).parent.parent / "docs" / "aclnn.md"
MARK = "<!-- The rest is written by tools/acl_reference.py. -->\n"


def page():
    introduction = PAGE.read_text().partition(MARK)[0]
    declarations = [each for found in catalogue.everything().values() for each in found]
    return "".join(
        [
            introduction,
            MARK,
            "\n## Operators\n\n| operator | header in `aclnnop/` | arguments | `--soc` allows |\n",
            "| --- | --- | --- | --- |\n",
            *map(operator, declarations),
            "\n## Runtime functions\n\n| function | notes |\n| --- | --- |\n",
            *map(function, RUNTIME.values()),
        ]
    )


def operator(declared):
    listed = "; ".join(argument(*pair) for pair in declared.listed.items())
    products = "all" if len(declared.products) == len(Product) else map(str, declared.products)
    products = products if products == "all" else ", ".join(products)
    return f"| `{declared.name}` | `aclnn_{declared.headers[0]}.h` | {listed} | {products} |\n"


def argument(name, rules):
    notes = [
        *(["floats"] if set(rules.dtypes) == set(map(str, FLOATS)) else rules.dtypes),
        rules.like and f"dtype of `{rules.like}`",
        rules.contiguous and "contiguous",
        rules.max_rank < 64 and f"up to {rules.max_rank} axes",
        rules.single and "one element",
        rules.axes and "empty for all",
        rules.optional and rules.passed and "optional",
        rules.only and f"only {' or '.join('null' if x is None else str(x) for x in rules.only)}",
        not (rules.passed or rules.only) and "ignored",
    ]
    said = ", ".join(filter(None, notes))
    kind = "string" if "char" in rules.type else rules.kind
    return f"`{kind} {name}`" + (f" ({said})" if said else "")


def function(each):
    listed = ", ".join("&" * p.is_result + p.name for p in each.parameters)
    notes = " ".join((inspect.getdoc(PUBLIC[each.name]) or "").split())
    return f"| `{each.name}({listed})` | {notes} |\n"


if __name__ == "__main__":
    PAGE.write_text(page())
