"""Kernels with random edits, of which most are mistakes."""

import ast
import contextlib
import copy
import signal
import warnings

import numpy as np
from passes.programs import define

import opsmith
from opsmith import language

PRELUDE = """
import math
import numpy as np
TABLE, WEIGHTS, SIZES = {"k": 1}, np.arange(4.0), [2, 3]
class Settings:
    gain = 2.5
def twice(x, by=2):
    return x * by
def first_positive(row):
    for j in range(len(row)):
        if row[j] > 0:
            return j
    return -1
"""

ORIGINALS = """
def mutant(a, k, n, x):
    c = output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        c[i] = twice(a[i]) + x if a[i] > 0 else -a[i]
    return c

def mutant(a, k, n, x):
    rows, columns = a.shape
    c = np.zeros((rows,), np.int64)
    for i in range(rows):
        s = 0
        for j in range(1, columns, 2):
            if k[j] == 0 or j > n:
                continue
            s += k[j] // 2
        c[i] = s + first_positive(a[i])
    return c, n

def mutant(a, k, n, x):
    assert 0 < n <= len(k), f"n is {n}"
    while n > 1:
        n -= 1
        if k[n] < 0:
            break
    else:
        k[0] = max(n, 2)
    return n, float32(x) * Settings.gain

def mutant(a, k, n, x):
    kept = [d for d in range(a.ndim) if d not in (0,)]
    c = allocate([a.shape[d] for d in kept], "float64")
    for i in grid(a.shape):
        c[tuple(i[d] for d in kept)] += a[i] * WEIGHTS[TABLE["k"]]
    return c

def mutant(a, k, n, x):
    def inner(p, q=1):
        return p - q
    for i, (p, q) in enumerate(zip(a[0, ::-1], k[1:])):
        a.T[i, -1] = inner(p, q=q)
    if x != x:
        raise ValueError("x is not a number")
    p, *q = SIZES
    return (lambda y: y + p)(a[1][n])
"""

EXPRESSIONS = """
0; 1; -1; 2; 64; 300; 2**47; 2**63; -2**63; 2**70; 0.5; 1e400; -0.0; True; None; ...; 1j; b''; ''
'int8'; '文'; (); (n,); (1, 2); [x, n]; ((n, 1), 2); {}; {1}; a; k; n; x; a[0]; a[0, 1]; k[n]; a.T
a[:0]; a[None]; k[::-1]; a[..., n]; a.shape; a.dtype; a.size; a.ndim; k.itemsize; a.astype; x.item()
np; math; math.pi; np.nan; np.float16; np.uint64(3); np.int8(-1); uint8(n); bfloat16(x); float; int
bool; str; TABLE; WEIGHTS; SIZES; Settings; twice; mutant; ValueError; ValueError(n); unknown; len
range(n); range(3); grid(()); grid(n, 2); slice(n); slice(None); lambda: 0; lambda y: y; f'{x:.2f}'
n > 1; not x; allocate((), int32); output_tensor((n,), bool_); np.finfo(a.dtype); np.iinfo(k.dtype)
"""

FORMS = """
_ + _; _ - _; _ * _; _ / _; _ // _; _ % _; _ ** _; _ << _; _ >> _; _ & _; _ | _; _ @ _; -_; ~_
not _; _ < _; _ == _; _ < _ <= _; _ is _; _ in _; _ and _; _ or _; _ if _ else _; (_, _); (*_, _)
_[_]; _[_, _]; _[_:_]; _[::_]; _.shape; _.T; _.dtype; _.astype(_); _.transpose(_); _(_); _(*_)
_(**_); twice(by=_, x=_); [y for y in _]; [_ for y in _ if _]; f'{_}'; f'{_:{_}}'; (y := _)
"""

STATEMENTS = """
pass; break; continue; return; return _; _; y = _; n = _; x += _; a = _; y, z = _; y, *z = _
y: int = _; k[_] = _; a[_] += _; a.y = _; assert _; assert _, _; raise _; raise; raise _ from _
del n; global y; import os; yield _
"""
BLOCKS = "if _", "while _", "for y in _", "for n, y in _", "for k[0] in _", "with _", "def y()"

FUNCTIONS = [name for name in language.__all__ if name[0].islower()]
BUILT_INS = """
abs min max pow divmod len isinstance slice str sum any all tuple list sorted int float bool round
range enumerate zip reversed print math.floor math.prod math.log math.hypot np.clip np.prod np.dtype
np.result_type np.issubdtype np.finfo np.zeros np.zeros_like np.ndindex np.where np.logical_and
"""


class Mutator:
    def __init__(self, random):
        self.random = random
        self.tree = random.choice(ast.parse(ORIGINALS).body)

    def source(self):
        for _ in range(self.random.choice([1, 1, 1, 1, 2])):
            self.random.choice([self.edit_expression] * 2 + [self.edit_block])()
        return PRELUDE + ast.unparse(ast.fix_missing_locations(self.tree))

    def edit_expression(self):
        old = self.random.choice(self.expressions())
        calling = self.random.choice(self.random.choice([FUNCTIONS, BUILT_INS.split()]))
        call = f"{calling}({', '.join('_' * self.random.choice([0, 1, 1, 1, 2, 2, 3]))})"
        form = self.random.choice(["_", call, ast.unparse(self.one_of(FORMS))])
        new = self.filled(ast.parse(form).body[0], [] if form == "_" else [old] * 40).value
        self.tree = _replaced(self.tree, lambda node: new if node is old else node)

    def edit_block(self):
        blocks = [
            x.body for x in ast.walk(self.tree) if isinstance(x, ast.stmt) and "body" in x._fields
        ]
        block = self.random.choice(blocks)
        at, roll = self.random.randrange(len(block)), self.random.random()
        if roll < 0.15:
            block[at] = ast.Pass()
        elif roll < 0.3:
            block.insert(at, copy.deepcopy(self.random.choice(self.random.choice(blocks))))
        elif roll < 0.6:
            head = self.filled(ast.parse(f"{self.random.choice(BLOCKS)}: pass").body[0])
            head.body, block[at] = [block[at]], head
        else:
            block.insert(at, self.filled(self.one_of(STATEMENTS)))

    def expressions(self):
        """Those that stand for values."""
        nodes = [x for x in ast.walk(self.tree) if isinstance(x, ast.expr)]
        fixed = [x.func for x in nodes if isinstance(x, ast.Call)]
        fixed += [part for x in nodes if isinstance(x, ast.JoinedStr) for part in ast.walk(x)]
        fixed += [x for x in nodes if isinstance(getattr(x, "ctx", None), ast.Store)]
        return [x for x in nodes if x not in fixed]

    def one_of(self, text):
        return self.random.choice(ast.parse(text).body)

    def filled(self, form, favourites=()):
        """The form with an expression in the place of each `_`."""
        choices = [
            *(x.value for x in ast.parse(EXPRESSIONS).body),
            *self.expressions(),
            *favourites,
        ]

        def fill(node):
            is_hole = isinstance(node, ast.Name) and node.id == "_"
            return copy.deepcopy(self.random.choice(choices)) if is_hole else node

        return _replaced(form, fill)


def _replaced(tree, change):
    class Replacing(ast.NodeTransformer):
        def visit(self, node):
            return change(self.generic_visit(node))

    return Replacing().visit(tree)


class Endless(BaseException):
    pass


@contextlib.contextmanager
def patience(seconds):
    def give_up(*_):
        raise Endless

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def arguments():
    return np.arange(-3, 9, dtype=np.float32).reshape(3, 4), np.int32([3, 0, 5, 1, 2]), 2, 1.5


def outcome(run):
    given = arguments()
    try:
        with patience(0.3):
            return run(*given), given[:2]
    except Exception as error:
        return MemoryError if isinstance(error, MemoryError) else type(error)


def same(x, y):
    if isinstance(x, tuple) and isinstance(y, tuple):
        return len(x) == len(y) and all(map(same, x, y))
    if x is None or isinstance(x, type) or type(x) is not type(y):
        return x is y
    x, y = np.asarray(x), np.asarray(y)
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        return False
    return np.allclose(x.astype(float), y.astype(float), 1e-5, 1e-6, equal_nan=True)


def check(random):
    """A mutant is refused at one of its lines, or else does what the interpreter does."""
    source = Mutator(random).source()
    try:
        with warnings.catch_warnings(action="ignore"):
            kernel = opsmith.kernel(define(source, "mutant"))
    except (SyntaxError, opsmith.KernelError):
        return "invalid"
    try:
        with warnings.catch_warnings(action="ignore"):
            kernel.explain(*arguments())
            with contextlib.suppress(Exception):  # So that compiling does not try the patience.
                kernel.rehearse(*arguments())
            compiled, interpreted = outcome(kernel), outcome(kernel.interpret)
        assert same(compiled, interpreted), f"{compiled} but, interpreted, {interpreted}"
        return "compiled"
    except Endless:
        return "endless"
    except opsmith.KernelError as error:
        assert error.spans, f"{error} has no place in\n{source.removeprefix(PRELUDE)}"
        return "refused"
    except Exception as error:
        error.add_note(source.removeprefix(PRELUDE))
        raise
