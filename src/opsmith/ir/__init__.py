"""Immutable typed nodes with source positions, their printer and their verifier."""
