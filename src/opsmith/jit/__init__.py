"""Kernels as Python objects: specialising, caching and calling them."""
