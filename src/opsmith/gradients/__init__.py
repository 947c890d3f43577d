"""Gradients of kernels, by backward kernels that are derived or attached."""

from opsmith.gradients.attached import backward_of
from opsmith.gradients.calls import pullback
from opsmith.gradients.functions import grad

__all__ = ["backward_of", "grad", "pullback"]
