"""Tells `pengdnn.partition` about an ATen graph, to get its regions."""
