"""Kernels over sequences: attention, loops over steps, and work that stops where padding starts."""
