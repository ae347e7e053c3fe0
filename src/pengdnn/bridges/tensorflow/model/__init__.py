"""Reads a SavedModel: its files, its graphs and its variables."""
