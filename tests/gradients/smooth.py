"""Seeded programs that are smooth almost everywhere, and whose values stay moderate."""

import importlib.util
import random

import numpy as np

UNARY = (
    "sin({})",
    "tanh({})",
    "sigmoid({})",
    "erf({})",
    "atan({})",
    "sqrt({} ** 2 + 1)",
    "log(2 + cos({}))",
    "exp(-abs({} + 0.123))",
)
BINARY = (
    "({} + {})",
    "({} - 0.7 * {})",
    "({} * tanh({}))",
    "({} / (2 + sin({})))",
    "hypot({}, 2 + {})",
)


class Program:
    """All axes have length n, so any counter suits any axis."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.lines = ["def program(a, b, c, picks, k):", "    n = b.shape[0]"]
        self.emit(1, "y = output_tensor((n, n), a.dtype)")
        self.emit(1, "z = output_tensor((n,), a.dtype)")
        self.emit(1, "s = 0.3")
        scope = {"counters": [], "numbers": ["s"], "tensors": {"y": 2, "z": 1}, "in_loop": False}
        self.block(1, scope, self.random.randint(2, 4))
        self.emit(1, "return y, z, s")

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def threshold(self):
        return f"{self.random.uniform(-0.8, 0.8):.7f}"

    def index(self, scope, axis, rank):
        counters, choose = scope["counters"], self.random.choice
        if not counters:
            return choose(["0", "1", "-1"])
        usual = counters[-rank:][min(axis, len(counters[-rank:]) - 1)]
        if self.random.random() < 0.6:
            return usual
        i = choose(counters)
        shifted = [f"{i} + 1", f"{i} - 1"] * 3 if i.startswith("m") else []
        return choose([i, i, f"{i} - 1", f"n - 1 - {i}", f"picks[{i}]", f"{i} // 2", "0", *shifted])

    def cell(self, scope, tensors):
        name = self.random.choice(list(tensors))
        indices = (self.index(scope, axis, tensors[name]) for axis in range(tensors[name]))
        return f"{name}[{', '.join(indices) or '()'}]"

    def value(self, scope, depth=2):
        choose, draw = self.random.choice, self.random.random()
        if depth == 0 or draw < 0.2:
            inputs = self.cell(scope, {"a": 2, "b": 1, "c": 2})
            own = self.cell(scope, scope["tensors"])
            return choose([inputs, inputs, inputs, own, own, choose([*scope["numbers"], "k"])])
        x, y = self.value(scope, depth - 1), self.value(scope, depth - 1)
        if draw < 0.45:
            return choose(UNARY).format(x)
        if draw < 0.55:
            return f"({x} if {self.condition(scope)} else {y})"
        if draw < 0.6:
            return f"{choose(['min', 'max'])}({x}, {y} + {self.threshold()})"
        return choose(BINARY).format(x, y)

    def condition(self, scope):
        if scope["counters"] and self.random.random() < 0.3:
            return self.random.choice(scope["counters"]) + self.random.choice([" % 2", " > 1"])
        return f"{self.value(scope, 0)} > {self.threshold()}"

    def block(self, depth, scope, length):
        scope = scope | {"numbers": [*scope["numbers"]], "tensors": dict(scope["tensors"])}
        for _ in range(length):
            self.statement(depth, scope)

    def statement(self, depth, scope):
        draw, size = self.random.random(), self.random.randint(1, 3)
        if draw < (0.7, 0.4, 0.15, 0, 0, 0)[depth - 1]:
            self.loop(depth, scope, size)
        elif (draw := self.random.random()) < 0.12 and depth < 4:
            self.emit(depth, f"if {self.condition(scope)}:")
            self.block(depth + 1, scope, 1)
            if scope["in_loop"] and self.random.random() < 0.4:
                self.emit(depth + 1, self.random.choice(["break", "continue", "return y, z, s"]))
            elif self.random.random() < 0.5:
                self.emit(depth, "else:")
                self.block(depth + 1, scope, 1)
        elif draw < 0.25:
            self.emit(depth, f"{(name := self.name('v'))} = {self.value(scope)}")
            scope["numbers"].append(name)
        elif draw < 0.32:
            name, rank = self.name("t"), self.random.randint(0, 2)
            self.emit(depth, f"{name} = allocate({'(' + 'n, ' * rank + ')'}, a.dtype)")
            scope["tensors"][name] = rank
        else:
            self.update(depth, scope)

    def update(self, depth, scope):
        choose = self.random.choice
        cell = self.cell(scope, scope["tensors"])
        place, value = choose([cell, cell, choose(scope["numbers"])]), self.value(scope)
        extreme = choose(["min", "max"])
        self.emit(
            depth,
            choose(
                [
                    f"{place} = sin({value})",
                    f"{place} = tanh({value})",
                    f"{place} += sin({value}) * 0.3",
                    f"{place} -= tanh({value}) * 0.2",
                    f"{place} *= 1 + sin({value}) * 0.1",
                    f"{place} = {extreme}({place}, sin({value}) + {self.threshold()})",
                    f"{place} = 0.5 * {place} + sin({value})",
                ]
            ),
        )

    def loop(self, depth, scope, size):
        draw = self.random.random()
        i = self.name("m" if draw < 0.25 else "i")
        if draw < 0.25:
            self.emit(depth, f"for {i} in range(1, n - 1):")
        elif draw < 0.32:
            self.emit(depth, f"{i} = -1")
            self.emit(depth, f"while {i} < n - 1 and b[{i} + 1] < 1.1:")
            self.emit(depth + 1, f"{i} += 1")
        else:
            others = [f"{j} + 1" for j in scope["counters"]] + ["n - 1, -1, -1", "0, n, 2", "2"]
            self.emit(
                depth, f"for {i} in range({'n' if draw < 0.8 else self.random.choice(others)}):"
            )
        self.block(depth + 1, scope | {"counters": [*scope["counters"], i], "in_loop": True}, size)

    @property
    def source(self):
        return "\n".join(self.lines) + "\n"

    def function(self, folder):
        path = folder / "program.py"
        path.write_text(self.source)
        spec = importlib.util.spec_from_file_location("program", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.program


def arguments(seed, n=5):
    random = np.random.default_rng(seed)
    a, b, c = (random.standard_normal(shape) for shape in ((n, n), n, (n, n)))
    return a, b, c, random.integers(-n, n, n), float(random.standard_normal())
