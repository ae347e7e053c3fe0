"""Lower precision, as far as an accuracy gate allows, for any host.

`lowering` runs it all through the interface in `host`. `parts` lists a model's tables and layers,
`trials` runs the model with any of them narrow, and `search` picks those that stay within the
`gate`. `rewrite` changes the graphs, and `rows` converts the tables. `answers` compares outputs,
`doubts` excuses near-ties, and `accuracy` reports how far they moved.
"""
