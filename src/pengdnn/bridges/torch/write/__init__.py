"""Writes an FX graph that calls a program for each region."""
