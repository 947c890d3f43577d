"""Calls on CUDA tensors. This is imported when the first is met."""
