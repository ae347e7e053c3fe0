"""Timing, for the commands and the benchmarks alike."""
