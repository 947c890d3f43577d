"""One record for each operator, in a file for its family. `RECORDS` has them all, by name."""

import importlib
import os
import pkgutil

RECORDS = {
    record.name: record
    for family in pkgutil.iter_modules(__path__, f"{__name__}.")
    for record in importlib.import_module(family.name).RECORDS
}
IS_WIDE = "OPSMITH_TEST_DRAWS" in os.environ
"""In a wider campaign, the brief records get every test too."""

_PLAIN = [x for x in RECORDS.values() if not x.name.endswith("_")]
BRIEF = [x for x in _PLAIN if x.brief]
THOROUGH = [x for x in _PLAIN if IS_WIDE or not x.brief]
IN_PLACE = [x for x in RECORDS.values() if x not in _PLAIN and (IS_WIDE or not x.brief)]
