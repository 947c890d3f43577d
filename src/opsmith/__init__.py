"""Compile tensor operators written as plain Python loops."""
