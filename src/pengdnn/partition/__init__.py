"""Which nodes of a host's graph form regions, and why the others do not.

A bridge states facts about its own nodes, and nothing here knows a framework. In order of use:
`steps` finds the nodes whose last bits matter, `roles` sorts the nodes, `regions` groups them and
finds each group's border, and `sizes` makes a region's inputs give all of its sizes.
"""
