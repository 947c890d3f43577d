"""Run the benchmarks, and print their tables as Markdown."""

import argparse

from compare import compare

PARTS = {
    "kernels": lambda pattern: compare("suite_kernels", pattern),
    "nests": lambda pattern: compare("suite_nests", pattern),
    "operators": lambda pattern: compare("suite_operators", pattern),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="all of them by default")
    parser.add_argument("--only", default="", help="a regular expression for 'case, size'")
    options = parser.parse_args()
    for part in [options.part] if options.part else PARTS:
        print(f"## {part}\n")
        PARTS[part](options.only)
