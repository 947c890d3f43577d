"""Other frameworks. Each is imported when a kernel first meets one of its tensors."""
