"""What is particular to CPUs: vector loops, threads and the calling convention."""
