"""Decides what runs when, on which tile, and where it is stored."""
