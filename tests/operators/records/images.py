import numpy as np
from operators.inputs import (
    laid_out,
    pick,
    some_shape,
    values,
)
from operators.record import Call, Invalid, Record


def _premultiplied(rgb, alpha, rounding="down"):
    opacity = alpha[..., None] if alpha.ndim == rgb.ndim - 1 else alpha
    quotient = rgb.astype(float) * opacity / 255
    return (np.floor if rounding == "down" else np.rint)(quotient).astype(np.uint8)


def _premultiply_samples(rng):
    rgb, rgba = values(rng, (37, 67, 3), "uint8"), values(rng, (37, 67, 4), "uint8")
    return [
        Call(rgb, values(rng, (37, 67, 1), "uint8")),
        Call(rgb[0, :4], values(rng, (4, 1), "uint8")),
        Call(rgba[..., :3], rgba[..., 3], "nearest"),
        Call(rgb, values(rng, (1, 67), "uint8"), rounding="nearest"),
    ]


def _some_premultiply(rng):
    pixels, rounding = some_shape(rng, rng.integers(4), 20_000), pick(rng, ["down", "nearest"])
    if rng.random() < 0.3:
        rgba = laid_out(rng, values(rng, (*pixels, 4), "uint8"))
        return Call(rgba[..., pick(rng, [np.s_[:3], np.s_[2::-1]])], rgba[..., 3], rounding)
    shape = tuple(1 if rng.random() < 0.2 else n for n in pixels) + (1,) * rng.integers(2)
    rgb, alpha = values(rng, (*pixels, 3), "uint8"), values(rng, shape, "uint8")
    return Call(laid_out(rng, rgb), laid_out(rng, alpha), rounding)


def _invalid_premultiplies():
    rgb, alpha = np.ones((5, 3), np.uint8), np.ones((5, 1), np.uint8)
    out = np.full_like(rgb, 7)
    yield Invalid(Call(rgb.astype("float32"), alpha), TypeError, "rgb has dtype float32")
    yield Invalid(Call(rgb, alpha.astype("int8"), out=out), TypeError, "alpha has dtype int8")
    yield Invalid(Call(rgb[:, :2], alpha, out=out), ValueError, "rgb has shape")
    yield Invalid(Call(rgb, alpha[:4], out=out), ValueError, "alpha has shape")
    yield Invalid(Call(rgb, rgb, out=out), ValueError, "alpha has shape")
    yield Invalid(Call(rgb, alpha, "up", out=out), ValueError, "rounding must be")
    yield Invalid(Call(rgb, alpha, out=out[:4]), ValueError, "out has shape")
    yield Invalid(Call(rgb, alpha, out=out.astype("int32")), TypeError, "out has dtype int32")


RECORDS = [
    Record(
        "premultiply_alpha",
        _premultiplied,
        _premultiply_samples,
        _some_premultiply,
        _invalid_premultiplies,
    )
]
