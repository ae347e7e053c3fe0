"""Every op, with its shapes, batch axis, cost and lowering. `ir.value.Op` explains those.

`Builder` has a method for each of the commonest. The others have a function beside them.
"""
