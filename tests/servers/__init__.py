"""Throwaway servers that only tests and benchmarks use. Those that the demo needs too are in the package."""
