"""The only code that touches llvmlite."""
