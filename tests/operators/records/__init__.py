"""One record for each operator, in a file for its family. `RECORDS` has them all, by name."""

import importlib
import os
import pkgutil

RECORDS = {
    record.name: record
    for family in pkgutil.iter_modules(__path__, f"{__name__}.")
    for record in importlib.import_module(family.name).RECORDS
}
IN_PLACE = [x for x in RECORDS.values() if x.name.endswith("_")]
BRIEF = [x for x in RECORDS.values() if x.brief and x not in IN_PLACE]
THOROUGH = [x for x in RECORDS.values() if not x.brief] + BRIEF * (
    "OPSMITH_TEST_DRAWS" in os.environ
)
"""Those that get every test. In a wider campaign, the brief ones do too."""
