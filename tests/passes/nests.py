"""Random programs of the shapes that the loop optimiser looks for, many of them subtly unfit."""

import textwrap

from passes.programs import Writer


class NestWriter(Writer):
    """Its programs take the same arguments as `Writer`'s."""

    def loops(self, body, *pairs):
        for name, bounds in reversed(pairs):
            body = f"for {name} in range({bounds}):\n{textwrap.indent(body, '    ')}"
        return body

    def shuffled(self, *pairs):
        return self.random.sample(pairs, len(pairs))

    def term(self, *cells):
        x, y = (self.choose(*cells) for _ in range(2))
        return f"whole({self.choose(f'{x} * {y}', f'{x} + {y}', f'abs({x} * 1 - {y} * 1)', x)})"

    def combining(self, target, term):
        forms = [f"{target} += {term}"] * 3 + [f"{target} = max({target}, {term})"]
        return self.choose(*forms, f"if u[0] < 5:\n    {target} -= {term}")

    def contraction(self):
        left, right, inner = self.choose(
            ("a[i, r]", "b[j, r]", "m"), ("a[i, r]", "b[r % n, j % m]", "m"),
            ("a[r, i % m]", "b[j, r % m]", "n"), ("a[i, r]", "o[j, m - 1 - r]", "m"),
        )  # fmt: skip
        if self.chance(0.5):
            left, right, inner = "a[r, i]", self.choose("b[r, j]", "o[r, j]"), "n"
        side = "m" if left == "a[r, i]" else "n"
        term = self.choose(f"whole({left}) * whole({right})", f"whole({left} + {right})")
        start = f"g = allocate(({side}, {side}), {self.choose('float32', 'int32', 'float64')})\n"
        kept = self.shuffled(("i", side), ("j", self.choose(side, side, f"1, {side}")))
        if self.chance(0.4):
            nest = self.loops(self.combining("g[i, j]", term), *self.shuffled(*kept, ("r", inner)))
        else:
            second = self.choose("", "", f"\nf += whole({left})")
            total = self.loops(self.combining("t", term) + second, ("r", inner))
            nest = self.loops(f"t, f = float32(0), 0\n{total}\ng[i, j] = t + f", *kept)
        using = self.loops(
            "c[i, j] = whole(g[i % len(g), j % len(g)] % 41)", ("i", "n"), ("j", "m")
        )
        return f"{start}{nest}\n{using}"

    def operand(self, cell, counter):
        """Some work on a cell, which may depend on a counter of either side."""
        return self.choose(
            cell, cell, f"({cell} if 0 <= {counter} + r - 2 < m - 1 else 1)",
            f"(whole({cell}) * whole(v[r // size]))", f"pick(whole({cell}), 2)",
            f"({cell} if (i + j + r) % 3 else 2)", f"(whole({cell}) + ({counter} > r))",
            f"(whole({cell}) + whole(o[i % n, j % m]))", f"(whole({cell}) + own)",
        )  # fmt: skip

    def filter_bank(self):
        """Several loops count the rows, the columns and the terms, and the rows come in groups."""
        place = self.choose("(i // size + y) % n", "(y + e) % n", "y % n")
        left = self.choose("a[i % n, r]", "a[(i + h) % n, r]", "a[r % n, i % m]", "a[first, r]")
        across, down = f"b[{place}, min(j + r, m - 1)]", "b[(j + y) % n, r]"
        right = self.choose(across, f"b[{place}, j]", "b[y, j]", down)
        step = f"whole({self.operand(left, 'i')}) * whole({self.operand(right, 'j')})"
        wide, deep, times = self.choose((18, 4, 1), (3, 18, 1), (5, 3, 2))
        summed = self.shuffled(("r", f"min(m, {deep})"), ("e", times))
        own = self.choose("whole(u[i % n])", "whole(v[j])", "whole(a[i % n, j])")
        body = (
            f"t, own, first = float32(0), {own}, int(whole(u[i % n])) % n\n"
            f"{self.loops(self.combining('t', step), *summed)}\n"
            f"g[h, i, y, j] {self.choose('=', '+=')} t"
        )
        lines, columns = ("y", "min(n, 2)"), ("j", f"{self.choose(0, 1)}, min(m, {wide})")
        nest = self.loops(body, *self.shuffled(("h", "count"), ("i", "2 * size"), lines), columns)
        using = self.loops("z += g[index] * (sum(index) % 5)", ("index", "g.shape"))
        start = "size, count = min(m, 2), min(n, 2)\ng = allocate((count, 2 * size, 2, 18), int32)"
        return f"{start}\n{nest}\n{using.replace('range', 'grid')}"

    def attention(self):
        scores = self.loops("t += whole(a[i, r]) * whole(b[j, r])", ("r", "m"))
        mixing = self.loops("t += row[j] * whole(o[j, r])", ("j", "n"))
        parts = (
            f"row = allocate((n,), {self.choose('float32', 'int32')})",
            self.loops(f"t = 0.0\n{scores}\nrow[j] = t % 7", ("j", self.choose("n", "n", "n - 1"))),
            f"best = {self.choose('row[0]', 'row.dtype(-9)')}",
            self.loops("best = max(best, row[j])", ("j", "n")),
            self.loops(f"t = 0.0\n{mixing}\nc[i, r] = (t + best) % 37", ("r", "m")),
        )
        return self.loops("\n".join(parts), ("i", "n"))

    def producer_and_consumer(self):
        rows = self.choose("n", "n", "n", "1, n", "n - 1")
        making = self.loops(
            f"g[i, j] = {self.term('a[i, j]', 'b[i, j]', 'v[j]')}", ("i", rows), ("j", "m")
        )
        read, bounds = self.choose(
            ("g[i, j]", rows), ("g[i, j]", "n"), ("g[i, j] + g[i, m - 1 - j]", "n"),
            ("g[i - 1, j] + g[i + 1, j]", "1, n - 1"), ("g[i, j] + g[i + 2, j]", "n - 2"),
            ("g[max(i - 1, 0), j] + g[min(i + 1, n - 1), j]", "n"), ("g[n - 1 - i, j]", "n"),
            ("g[min(i + 1, n // 2), j]", "n"), ("g[i, j] + g[0, j]", "n"),
        )  # fmt: skip
        target = self.choose("c[i, j] = ", "c[i, j] = ", "o[i, j] = ", "p[i] += ", "s += ")
        using = self.loops(f"{target}whole({read})", ("i", bounds), ("j", "m"))
        return (
            f"g = allocate((n, m), {self.choose('float32', 'int16', 'float16')})\n{making}\n{using}"
        )

    def recurrence(self):
        earlier = self.choose("c[i, j - 1]", "c[i - 1, j]", "c[i - 1, j - 1]", "c[i - 1, j + 1]")
        step = f"c[i, j] = whole({earlier} // 2 + {self.term('a[i, j]', 'b[i, j]')})"
        return self.loops(step, *self.shuffled(("i", "1, n"), ("j", "1, m - 1")))

    def passes_along_lines(self):
        (line, along), parts = self.shuffled(("i", "n"), ("j", "m")), ["t = 1"]
        for _ in range(self.choose(1, 2, 3)):
            term = self.term("a[i, j]", "b[i, j]", "o[i, j]", "v[j]")
            step = self.choose(
                f"t = whole(t // 2 + {term})\n{self.choose('c', 'o')}[i, j] = t",
                self.combining("t", term), f"w[i, j] = t + {term}", f"s += {term}",
            )  # fmt: skip
            parts += [self.loops(step, along), self.choose("t = t % 9", "pass")]
        parts.append(f"{'p[i]' if line[0] == 'i' else 'q[j]'} = t % 23")
        return self.loops("\n".join(parts), line)

    def pivoting(self):
        reads = self.choose("c[i, r] + c[r % n, j]", "c[i, r]", "c[r % n, j]", "c[i, r] + c[i, 0]")
        step = f"c[i, j] = whole(c[i, j] // 2 + {reads} + whole(a[i, j]))"
        return self.loops(step, ("r", "min(m, 3)"), *self.shuffled(("i", "n"), ("j", "m")))

    def rereading(self):
        total = self.loops(self.combining("t", self.term("a[i, r]", "b[j, r]")), ("r", "m"))
        keeping = self.choose("p[i] = whole(p[i] // 2 + t % 9)", "if t > p[i]:\n    p[i] = j")
        return self.loops(f"t = 0\n{total}\n{keeping}", ("i", "n"), ("j", "min(n, 4)"))

    def turning(self):
        """Totals that are stored across the order in which their terms are read."""
        term = self.term("a[i, j]", "b[i, j]", "v[r]")
        if self.chance(0.5):
            body = self.loops(self.combining("g[j, i]", term), ("r", "m"))
        else:
            total = self.loops(self.combining("t", term), ("r", "m"))
            more = self.choose("", "", "\nw[i, j] = t % 7", "\ng[j, i] += g[0, i] % 3")
            body = f"t = 0\n{total}\ng[j, i] = t{more}"
        nest = self.loops(body, *self.shuffled(("i", self.choose("n", "1, n")), ("j", "m")))
        using = self.loops("c[i, j] = whole(g[j, i] % 41)", ("i", "n"), ("j", "m"))
        return f"g = allocate((m, n), {self.choose('int32', 'int64')})\n{nest}\n{using}"

    def extreme(self):
        term = self.choose("whole(a[i, j])", "whole(b[i, j] + v[j])", "whole(a[i, j]) + j % 2")
        order = self.choose("<", "<=", ">", ">=")
        keeping = self.choose(f"t = {term}", f"t = {term}", f"t = {term} - 1", "t = t")
        finding = (
            f"if {term} {order} t:\n    {keeping}\n    place = {self.choose('j', 'place + j')}"
        )
        steps = [finding]
        if self.chance(0.4):
            found = f"if {term} {self.choose('==', '==', order)} t:\n    place = max(place, j)"
            steps = [f"t = {self.choose('min', 'max')}(t, {term})", found]
        loops = (self.loops(step, ("j", self.choose("m", "m", "1, m"))) for step in steps)
        body = "\n".join(["t = whole(a[i, 0] * 0)", "place = -1", *loops])
        return self.loops(f"{body}\np[i] = (t + place) % 23", ("i", "n if m else 0"))

    def overwriting(self):
        target = self.choose("c", "o")
        first = f"{target}[i, j] = whole({self.choose('a[i, j]', 'b[i, j]', 'c[i, j]', 't')})"
        second = self.choose(
            f"{target}[i, j] = whole({target}[i, j] + t)",
            f"{target}[i, j] = whole({target}[i, j - 1] + t)",
            f"w[i, j] = {target}[i, j]\n{target}[i, j] = 1\nq[j] += {target}[i, j]",
            f"w[i, j] = {target}[i, j]",
        )
        making = self.loops(f"{first}\nt += whole(a[i, j])", ("j", "m"))
        using = self.loops(second, ("j", self.choose("m", "m", "m - 1")))
        return self.loops(f"t = 0\n{making}\nt = t % 5\n{using}", ("i", "n"))

    def scatter(self):
        place = f"row = int(whole({self.choose('u[i]', 'a[i, 0]')})) % n"
        if self.chance(0.5):
            inner = self.loops(self.combining("c[row, j]", self.term("b[i, j]")), ("j", "m"))
            return self.loops(f"{place}\n{inner}", ("i", "n"))
        cell = self.choose("p[int(whole(b[i, j])) % n]", "q[j]", "q[k[j] % m]")
        step = self.combining(cell, self.term("a[i, j]")) + self.choose("", "\nw[i, j] = a[i, j]")
        return self.loops(step, *self.shuffled(("i", "n"), ("j", "m")))

    def filtering(self):
        test, nest = (
            self.choose("a[i, j] > 2", "b[i, j] != 0", "a[i, j] < v[j]"),
            (("i", "n"), ("j", "m")),
        )
        counting = self.loops(f"if {test}:\n    count += 1", *nest)
        keeping = self.loops(
            f"if {test}:\n    g[s] = {self.choose('i', 'j', 'whole(b[i, j])')}\n    s += 1", *nest
        )
        using = self.loops("z += g[i] * (i % 5)", ("i", "count"))
        return f"count = 0\n{counting}\ng = allocate((count,), int32)\ns = 0\n{keeping}\n{using}"

    def program(self):
        shapes = [self.contraction, self.producer_and_consumer, self.passes_along_lines] * 2
        shapes += [self.pivoting, self.rereading, self.overwriting, self.extreme, self.turning]
        body = self.choose(
            *shapes, self.filter_bank, self.attention, self.recurrence, self.scatter, self.filtering
        )()
        return self.wrapped(textwrap.indent(body, "    "))
