"""Runs programs on PyTorch's tensors and threads, and keeps packed weights current."""
