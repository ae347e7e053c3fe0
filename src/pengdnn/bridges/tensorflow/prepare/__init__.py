"""Rewrites a model's nodes into forms that translate."""
