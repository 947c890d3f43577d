"""The GPU's passes in order."""

from __future__ import annotations

from opsmith.passes.collapse import collapse
from opsmith.passes.gpu.atomics import use_atomics
from opsmith.passes.gpu.contractions import tile_contractions
from opsmith.passes.gpu.hits import compact_and_search
from opsmith.passes.gpu.launches import launch_nests
from opsmith.passes.gpu.lift import lift_parallel_loops
from opsmith.passes.gpu.offload import offload
from opsmith.passes.gpu.parallelism import require_parallelism, set_grain
from opsmith.passes.gpu.results import return_tensors
from opsmith.passes.gpu.split import split_reductions
from opsmith.passes.hoist import hoist
from opsmith.passes.independence import mark_independent
from opsmith.passes.jam import jam
from opsmith.passes.order import order_by_stride
from opsmith.passes.pipeline import NORMALISING, PROVING, Pass
from opsmith.passes.pivots import split_at_pivots
from opsmith.passes.shadows import add_shadows

_FINDING_PARALLELISM: tuple[Pass, ...] = (
    *PROVING,
    compact_and_search,
    *NORMALISING,
    # What is still accumulated in memory: integers in place, and floats in copies.
    use_atomics,
    add_shadows,
    set_grain,
    mark_independent,
    split_at_pivots,
    lift_parallel_loops,
)
_LAUNCHING: tuple[Pass, ...] = (
    order_by_stride,
    jam,
    collapse,
    hoist,
    # From here on nothing may copy a launch.
    tile_contractions,
    split_reductions,
    launch_nests,
    # What remains is serial, and goes to the device only if its values are there.
    return_tensors,
    offload,
)
PASSES = (*_FINDING_PARALLELISM, require_parallelism, *_LAUNCHING)
BUILT_IN_PASSES = (*_FINDING_PARALLELISM, *_LAUNCHING)
"""A user can rewrite a serial kernel, but not the library's."""
