"""Edits the protobuf: one op takes the place of each region."""
