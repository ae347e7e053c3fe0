"""The neutral graph and its way to a program, in the order of `compiler.py`.

`ir` and `builder` make graphs; `unify`, `rules`, `fusion` and `layouts` improve them; `tiling`,
`storage`, `steps` and `schedule` decide what runs when and where; `emit` writes the code.
"""

from pengdnn.graph.builder import Builder, Unsupported
from pengdnn.graph.compiler import assembly_of, compile_graph
from pengdnn.graph.ir import Graph, Value

__all__ = ["Builder", "Graph", "Unsupported", "Value", "assembly_of", "compile_graph"]
