"""Run the benchmarks, and print their tables as Markdown."""

import argparse
import importlib
from pathlib import Path

from compare import compare

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("suite_") for path in HERE.glob("suite_*.py"))
OTHERS = ["calls", "startup", "memory", "frameworks", "acl"]
ON_REQUEST = ["gpu"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        nargs="?",
        choices=SUITES + OTHERS + ON_REQUEST,
        help="by default, all that need no GPU",
    )
    parser.add_argument(
        "--only", default="", help="a regular expression for a suite's 'case, size'"
    )
    parser.add_argument("--chart", help="an SVG file in which to draw a suite's ratios")
    options = parser.parse_args()
    for part in [options.part] if options.part else SUITES + OTHERS:
        print(f"## {part}\n")
        if part not in SUITES:
            importlib.import_module(part).main()
        elif (rows := compare(f"suite_{part}", options.only)) and options.chart:
            importlib.import_module("chart").draw(rows, options.chart)
