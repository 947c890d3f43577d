"""Running compiled programs on an NVIDIA GPU, through its driver."""
