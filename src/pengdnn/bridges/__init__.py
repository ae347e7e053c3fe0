"""Bridges translate a host's graph, borrow the host's threads, and leave the rest to the host."""
