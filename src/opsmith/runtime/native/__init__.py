"""Generators of the native runtime library. Imported only when it is not in the cache."""
