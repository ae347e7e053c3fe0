"""TensorFlow's side of `pengdnn.precision`: its variables, its checkpoint, and running the model.

`host` describes the model to the search and applies the result, and `probe` runs the trials.
`storage` narrows the stored tables, with `handles` to find their every use.
"""
