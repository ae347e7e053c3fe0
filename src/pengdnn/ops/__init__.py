"""Operators on NumPy and DLPack arrays. Each is a small graph, compiled on first use."""
