"""A report of what became of each loop in a kernel's source."""

from __future__ import annotations

import html
import linecache
from collections.abc import Iterator
from typing import NamedTuple

from opsmith.ir import walk
from opsmith.ir.source import Span
from opsmith.ir.statements import Body, Check, For, Loop
from opsmith.jit.compiler import Scheduled
from opsmith.language.frontend import ROOT
from opsmith.language.source import definition


class LoopReport(NamedTuple):
    span: Span
    vectorised: bool
    threaded: bool
    """Whether threads share the loop when it is long enough."""
    remarks: tuple[str, ...]


class Explanation(NamedTuple):
    """Print it to see each loop with what was done to it, or why not."""

    name: str
    loops: tuple[LoopReport, ...]
    source: tuple[Span, ...] = ()
    """The lines of the kernel, and of the helpers that have loops."""

    def __repr__(self) -> str:
        lines = [f"{self.name}:" if self.loops else f"{self.name} has no loops"]
        for span, _, _, remarks in self.loops:
            lines += [f"  line {span.line}: {span.text}", *(f"      {each}" for each in remarks)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """For notebooks: the source, with the remarks beside each loop."""
        lines = {(span.file, span.line) for span in (*self.source, *(x.span for x in self.loops))}
        own = self.source[0].file if self.source else None
        rows = map(self._row, sorted(lines, key=lambda line: (line[0] != own, line)))
        return f"<table><caption>{html.escape(self.name)}</caption>{''.join(rows)}</table>"

    def _row(self, place: tuple[str, int]) -> str:
        loops = [loop for loop in self.loops if loop.span[:2] == place]
        remarks = "<br>".join(html.escape(remark) for loop in loops for remark in loop.remarks)
        text = html.escape(linecache.getline(*place).rstrip())
        is_fast = any(loop.vectorised or loop.threaded for loop in loops)
        # Translucent, so as to suit light and dark themes.
        tint = "#2da44e30" if is_fast else "#d4a72c30" if loops else "none"
        cell = '<td style="text-align:left;vertical-align:top;padding:0 .5em">'
        code = f'<code style="white-space:pre;background:none">{text}</code>'
        cells = "".join(f"{cell}{content}</td>" for content in (place[1], code, remarks))
        return f'<tr style="background:{tint}">{cells}</tr>'


def explain(scheduled: Scheduled) -> Explanation:
    function = scheduled.function
    loops = list(_loops(function.body, in_lanes=False))
    reports = tuple(_report(span, loops) for span in scheduled.source.loops)
    return Explanation(function.name, reports, tuple(_source(scheduled)))


def _source(scheduled: Scheduled) -> Iterator[Span]:
    captures, loops = scheduled.captures, scheduled.source.loops
    for path in [path for path in captures.fingerprints if path[-1] == ("attr", "__code__")]:
        file, tree = captures[path].co_filename, definition(captures[path[:-1]])
        lines = range(tree.lineno, (tree.end_lineno or tree.lineno) + 1)
        if path[:-1] == ROOT or any(span.file == file and span.line in lines for span in loops):
            yield from (Span(file, line, 0, 0) for line in lines)


def _loops(body: Body, *, in_lanes: bool) -> Iterator[tuple[For | Loop, bool]]:
    for stmt in body:
        if isinstance(stmt, For) and stmt.schedule.fallback:
            continue
        if isinstance(stmt, For | Loop):
            yield stmt, in_lanes
        vector = isinstance(stmt, For) and stmt.schedule.vector
        for inner in walk.bodies(stmt):
            yield from _loops(inner, in_lanes=in_lanes or vector)


def _report(span: Span, found: list[tuple[For | Loop, bool]]) -> LoopReport:
    own = [
        (x, lanes) for x, lanes in found if span in (x.spans if isinstance(x, For) else [x.span])
    ]
    counted = [loop for loop, _ in own if isinstance(loop, For)]
    notes = dict.fromkeys(note for loop in counted for note in loop.schedule.notes)
    vectorised, threaded = "vectorised" in notes, "threaded" in notes
    remarks = [note + " when it is long enough" * (note == "threaded") for note in notes]
    main = [loop for loop in counted if not loop.schedule.brief]
    remarks += dict.fromkeys(f"in order: {x.schedule.obstacle}" for x in main if not x.independent)
    if not own:
        remarks.append("unrolled or removed")
    elif not counted:
        remarks.append("in order: the length of a while loop is not known in advance")
    if any(lanes for _, lanes in own):
        remarks.append("runs for a vector of an outer loop's iterations at once")
    elif not vectorised and (free := [loop for loop in main if loop.independent]):
        remarks.append(f"not vectorised: {_why_scalar(free)}")
    if any(walk.contains(loop.body, Check) for loop in main if not walk.contains(loop.body, For)):
        remarks.append("checks for errors as it runs")
    return LoopReport(span, vectorised, threaded, tuple(remarks))


def _why_scalar(loops: list[For]) -> str:
    inside = (stmt for loop in loops for stmt in walk.statements(loop.body))
    if any(isinstance(stmt, For) and stmt.schedule.vector for stmt in inside):
        return "a loop inside it is"
    return "its lanes would be scattered in memory, or would loop or allocate differently"
