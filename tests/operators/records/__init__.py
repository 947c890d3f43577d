"""One record for each operator, in a file for its family. `RECORDS` has them all, by name."""

import importlib
import os
import pkgutil

RECORDS = {
    record.name: record
    for family in pkgutil.iter_modules(__path__, f"{__name__}.")
    for record in importlib.import_module(family.name).RECORDS
}
THOROUGH = [x for x in RECORDS.values() if not x.brief or "OPSMITH_TEST_DRAWS" in os.environ]
"""Those that get every test. In a wider campaign, all do."""
