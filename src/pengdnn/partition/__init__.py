"""Which nodes of a host's graph form regions, and why the others do not."""
