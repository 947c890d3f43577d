"""Questions about the IR: ranges, dependences, reductions, cost."""
