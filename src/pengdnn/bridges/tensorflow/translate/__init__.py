"""Translates nodes into the neutral graph, and learns which of them can fuse."""
