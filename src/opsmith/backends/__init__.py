"""Scheduled IR to machine code."""
