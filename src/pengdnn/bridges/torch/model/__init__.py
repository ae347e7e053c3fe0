"""Reads a traced ATen graph: its nodes, and the types, sizes and layouts of their tensors."""
