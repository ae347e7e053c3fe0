"""Turns ATen nodes into values of the neutral graph."""
