"""Measures this machine, and finds the numbers for its target record.

`problems` has the work that is timed, `search` tries each setting's choices on it, and `sharing`
measures what a second thread costs. `tuner` takes them in order.
"""
