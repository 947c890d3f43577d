"""Random loop programs and their arguments.

Whatever a program may read back or accumulate is a small whole number, so float reductions are
exact in any grouping. Arbitrary arithmetic goes to `w`, which is never read.
"""

import linecache
import textwrap

import ml_dtypes
import numpy as np

FULL = [np.float32, np.float32, np.float64, np.int32, np.int64, np.int16, np.uint8, np.int8]
ANY = [*FULL, np.float16, ml_dtypes.bfloat16, np.uint16, np.uint32, np.bool_]
LOOPS = ["range", "range", "range", "parallel", "vectorize", "serial", "reduce"]
SHAPES = [(3, 70), (37, 3), (19, 21), (1, 133), (70, 5), (5, 4), (2, 35), (40, 1), (33, 18)]

PRELUDE = """
def whole(x):
    return floor(clamp(x + 0, -40, 40)) + 0

def pick(x, y):
    if x > y:
        return x
    if y == 1:
        return 7
    return y
"""


class Writer:
    def __init__(self, random):
        self.random = random
        self.counters = []
        self.numbers = ["x"]
        self.names = 0
        self.tidy = random.random() < 0.6

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, odds):
        return self.random.random() < odds

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def index(self, extent):
        fitting = [name for name, bound in self.counters if bound == extent]
        if not fitting:
            others = [f"{name} % {extent}" for name, _ in self.counters]
            return self.choose("0", "-1", f"{extent} // 2", *others)
        i = self.choose(*fitting)
        if self.chance(0.92 if self.tidy else 0.6):
            return i
        return self.choose(
            *(f"{i} - 1", f"{i} - 2", f"-1 - {i}", f"{extent} - 1 - {i}", f"{i} // 2", "0"),
            *(f"max({i} - 1, 0)", f"min({i} + 2, {extent} - 1)", f"({i} + 1) % {extent}"),
            *(f"k[{i} % m] % {extent}", f"({i} * 2) % {extent}", f"{i} - k[0]"),
            f"{i} + 1" if self.chance(0.2) else i,
        )

    def cell(self, *names):
        name = self.choose(*names)
        extents = {"u": "n", "p": "n", "v": "m", "q": "m", "k": "m"}.get(name, "nm")
        return f"{name}[{', '.join(map(self.index, extents))}]"

    def value(self, depth=2):
        if depth == 0 or self.chance(0.25):
            read = self.cell("a", "a", "b", "v", "u", *([] if self.tidy else ["o", "c", "p", "q"]))
            counters = [name for name, _ in self.counters]
            return self.choose(read, read, read, self.choose("2", "0.5", *self.numbers, *counters))
        x, y = self.value(depth - 1), self.value(depth - 1)
        return self.choose(
            *(f"({x} + {y})", f"({x} * {y})", f"({x} * 1 - {y} * 1)", f"({x} / ({y} + 0.25))"),
            *(f"max({x}, {y})", f"min({x}, {y})", f"abs({x})", f"pick({x}, {y})"),
            *(f"({x} if {self.condition()} else {y})", f"sqrt(abs({x}))", f"({x} // 3)"),
            *(f"({x} % 5)", f"int16({x})", f"float16({x})", f"(int({x}) >> 1 & 6)"),
            f"(int({x}) * int({y}) // 7)",
        )

    def condition(self):
        simple = f"{self.value(0)} {self.choose('<', '>=', '==', '!=')} {self.value(0)}"
        if self.counters and self.chance(0.4):
            i, extent = self.choose(*self.counters)
            simple = self.choose(f"{i} > 0", f"{i} < {extent} - 1", f"{i} % 3 == 0", f"{i} == 2")
        return (
            f"{simple} {self.choose('and', 'or')} {self.condition()}"
            if self.chance(0.2)
            else simple
        )

    def update(self, target):
        term = f"whole({self.value()})"
        return self.choose(
            *[f"{target} += {term}"] * 4,
            *(f"{target} -= {term}", f"{target} = {term} + {target}"),
            *(f"{target} = max({target}, {term})", f"{target} = min({term}, {target})"),
            *(f"if {term} > {target}:\n    {target} = {term}", f"{target} = {term}"),
            f"{target} = whole({target} * 2 + {term})",
        )

    def loop(self, depth):
        free = [x for x in "nm" if x not in [bound for _, bound in self.counters]]
        extent, i = self.choose(*free or "m"), self.fresh("i")
        outer = [name for name, bound in self.counters if bound == extent]
        bounds = extent
        if not free:
            bounds = self.choose("min(m, 3)", "min(m, 2)", "2", *(f"{j} // 4" for j in outer))
        elif self.chance(0.1 if self.tidy else 0.4):
            bounds = self.choose(
                *(f"1, {extent}", f"1, {extent} - 1", f"0, {extent}, 2", f"{extent} - 1, -1, -1"),
                *(f"min({j}, {extent})" for j, _ in self.counters),
            )
        self.counters.append((i, extent))
        body = self.block(depth - 1)
        self.counters.pop()
        return f"for {i} in {self.choose(*LOOPS)}({bounds}):\n{body}"

    def statement(self, depth):
        roll = self.random.random()
        if depth and len(self.counters) < 3 and roll < (0.9, 0.7, 0.1)[len(self.counters)]:
            if self.chance(0.4):
                return self.reduction(depth)
            return self.loop(depth)
        roll = self.random.random()
        if depth and roll < 0.15:
            text = f"if {self.condition()}:\n{self.block(depth - 1)}"
            return text + f"\nelse:\n{self.block(depth - 1)}" * self.chance(0.4)
        if roll < 0.2 and self.counters:
            return f"if {self.condition()}:\n    {self.choose('continue', 'continue', 'break')}"
        if roll < 0.23:
            t = self.fresh("t")
            head = f"{t} = int(whole({self.value(1)}))\nwhile {t} > 3:\n    {t} //= 2"
            self.numbers.append(t)
            return head
        if roll < 0.33:
            text = f"{(t := self.fresh('t'))} = whole({self.value()})"
            self.numbers.append(t)
            return text
        if roll < 0.45:
            return self.update(self.choose("s", "z", *self.numbers[1:]))
        if roll < 0.65:
            return self.update(self.cell("o", "c", "p", "q", "p", "q"))
        if roll < 0.8:
            return f"{self.cell('o', 'c')} = whole({self.value()})"
        return f"{self.cell('w')} = {self.value(3)}"

    def reduction(self, depth):
        free = [x for x in "nm" if x not in [bound for _, bound in self.counters]]
        extent, i, t = self.choose(*free or "m"), self.fresh("i"), self.fresh("t")
        self.counters.append((i, extent))
        step = self.update(t)
        self.counters.pop()
        start = f"{t} = {self.choose('0', '0.0', f'whole({self.value(0)})')}"
        self.numbers.append(t)
        stop = extent if free else "min(m, 3)"
        loop = f"for {i} in range({stop}):\n{textwrap.indent(step, '    ')}"
        return f"{start}\n{loop}\n{self.cell('p', 'q', 'c')} = whole({t} % 37)"

    def block(self, depth):
        known = len(self.numbers)
        lines = [self.statement(depth) for _ in range(self.choose(1, 1, 1, 2, 3))]
        del self.numbers[known:]
        return textwrap.indent("\n".join(lines), "    ")

    def program(self):
        return self.wrapped(self.block(4))

    def wrapped(self, body):
        def dtype(choices):
            return repr(np.dtype(self.choose(*choices)).name)

        return f"""{PRELUDE}
def program(a, b, u, v, k, o, x):
    n, m = a.shape
    c = output_tensor((n, m), {dtype(FULL)})
    w = output_tensor((n, m), {dtype(ANY)})
    p = output_tensor((n,), {dtype(FULL)})
    q = output_tensor((m,), {dtype(FULL)})
    s, z = 0, 0.0
{body}
    return c, w, p, q, s, z
"""


def define(source, name="program"):
    """The function that some text defines, with its source available as a notebook's would be."""
    file = f"<generated {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names = {}
    exec(compile(source, file, "exec"), names)
    return names[name]


def strided(random, values):
    """The values in a random layout."""
    roll = random.random()
    if roll < 0.6:
        return values
    if roll < 0.7:
        return np.asfortranarray(values)
    if roll < 0.75 and values.dtype.kind in "iuf":
        return values.astype(values.dtype.newbyteorder())
    steps = [random.choice([1, 1, 2, 3, -1, 5]) for _ in values.shape]
    room = np.zeros(
        [n * abs(step) + 1 for n, step in zip(values.shape, steps, strict=True)], values.dtype
    )
    view = room[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, values.shape))]
    view[...] = values
    return view


def arguments(random, shapes=SHAPES):
    """Calling this twice with equal generators gives equal arguments in equal layouts."""
    n, m = random.choice(shapes)
    numbers = np.random.default_rng(random.randrange(1 << 30))

    def array(shape, choices):
        return strided(random, numbers.integers(-9, 10, shape).astype(random.choice(choices)))

    a, b, o = array((n, m), ANY), array((n, m), ANY), array((n, m), FULL)
    if random.random() < 0.15:
        b = random.choice([o, o, o[::-1], np.broadcast_to(o[0], (n, m))])
    k = strided(random, numbers.integers(0, 2, m))
    return (
        a,
        b,
        array(n, ANY),
        array(m, ANY),
        k,
        o,
        random.choice([3, 1.5, np.float32(2), np.int8(-3)]),
    )
