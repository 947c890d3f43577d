"""Gradients of kernels, by backward kernels that are derived or attached."""

from opsmith.gradients.calls import backward_of, pullback

__all__ = ["backward_of", "pullback"]
