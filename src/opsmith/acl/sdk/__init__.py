"""Everything that lets C and C++ programs call the runtime."""
