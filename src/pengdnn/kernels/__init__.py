"""Kernel generators. Each is a hashable description that can emit itself for any target."""
