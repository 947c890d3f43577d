"""Functions of numbers that the language lacks. Each serves every form of its operator."""

from __future__ import annotations

import math
from typing import Any

from opsmith import language
from opsmith.language import clamp, erf, exp, expm1, log1p, sigmoid, where

# Arithmetic


def add(x: Any, y: Any, *, alpha: Any = None) -> Any:
    """The sum, after multiplying the second by `alpha` if that is given."""
    return x + (y if alpha is None else alpha * _promoted(y, x))


def subtract(x: Any, y: Any, *, alpha: Any = None) -> Any:
    """The difference, after multiplying the second by `alpha` if that is given."""
    return x - (y if alpha is None else alpha * _promoted(y, x))


def multiply(x: Any, y: Any) -> Any:
    """The product."""
    return x * y


def divide(x: Any, y: Any) -> Any:
    """The correctly rounded quotient."""
    return x / y


def power(x: Any, exponent: Any) -> Any:
    """The power. An integer to a negative integer is a `ValueError`, found as it runs."""
    return x**exponent


def log(x: Any) -> Any:
    """The natural logarithm."""
    return language.log(x)


def greatest(x: Any, y: Any) -> Any:
    """The greater, or NaN if either is."""
    return max(x, y)


def least(x: Any, y: Any) -> Any:
    """The lesser, or NaN if either is."""
    return min(x, y)


def add_product(x: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    """Adds `value * tensor1 * tensor2`."""
    return x + value * _promoted(tensor1, x) * tensor2


def add_quotient(x: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    """Adds `value * tensor1 / tensor2`."""
    return x + value * _promoted(tensor1, x) / tensor2


def _promoted(x: Any, other: Any) -> Any:
    """In the type of their sum, so that a term is as precise as the result that it goes into."""
    return where(True, x, other)


def equal(x: Any, y: Any) -> Any:
    """x == y."""
    return x == y


def greater(x: Any, y: Any) -> Any:
    """x > y."""
    return x > y


# Activations


def relu(x: Any) -> Any:
    """max(x, 0)."""
    return 0 if x <= 0 else x  # A tie in `max` would give a gradient of one half.


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Any:
    """x where it is positive, else `negative_slope * x`."""
    return x if x > 0 else negative_slope * x


def threshold(x: Any, threshold: Any, value: Any) -> Any:
    """`value` where `x <= threshold`, else x."""
    return value if x <= threshold else x


def elu(x: Any, alpha: Any = 1.0, scale: Any = 1.0, input_scale: Any = 1.0) -> Any:
    """`scale` times x where it is positive, else times `alpha * expm1(input_scale * x)`."""
    return scale * (x if x > 0 else alpha * expm1(input_scale * x))


def softplus(x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    """`log(1 + exp(beta * x)) / beta`, or x where `beta * x > threshold`."""
    return x if beta * x > threshold else log1p(exp(beta * x)) / beta


def silu(x: Any) -> Any:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


def gelu(x: Any, approximate: str = "none") -> Any:
    """x times the normal distribution function, or with "tanh", its usual approximation."""
    if approximate == "none":
        return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
    if approximate == "tanh":
        return x * sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate}")


def hardsigmoid(x: Any) -> Any:
    """`clip(x + 3, 0, 6) / 6`."""
    return clamp(x + 3.0, 0, 6) / 6


def hardswish(x: Any) -> Any:
    """`x * hardsigmoid(x)`."""
    return x * hardsigmoid(x)
