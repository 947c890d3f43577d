"""What compiled kernels run on: threads, memory, the call path and the disk cache."""
