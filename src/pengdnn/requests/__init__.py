"""Users' files of requests and labels, fitted to a plain description of a model's inputs.

`files` picks a reader by the file's name. Each reader expands only what a signature asks for,
within the limits in `size`, and `fitting` checks and converts what it finds.
"""
