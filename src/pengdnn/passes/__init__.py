"""Rewrites of the neutral graph."""
