"""IR to IR, one pass a file. `pipeline` gives their order."""
