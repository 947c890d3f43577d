"""A user's operator with one argument of each kind that C passes by value or as an array."""

from opsmith.operators import aclnn as a


def echo(scalar, scalars, ints, floats, bools, small, single, new, text, absent, work, out):
    values = scalar, *scalars, *ints, *floats, *bools, small, single, new
    for n, value in enumerate((*values, text == "BSND", absent is None)):
        work[n] = value
    for n in range(out.size):
        out[n] = work[n]


a.aclnn(
    "Echo",
    echo,
    scalar=a.SCALAR,
    scalars=a.SCALARS,
    ints=a.INT_ARRAY,
    floats=a.FLOAT_ARRAY,
    bools=a.BOOL_ARRAY,
    small=a.INT8,
    single=a.FLOAT,
    new=a.DOUBLE,
    text=a.STRING,
    absent=a.optional(a.tensor()),
    work=a.scratch(lambda out: (out.shape, "float64")),
    out=a.output("float32"),
)
