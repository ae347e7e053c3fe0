"""The graphs before and after, as one HTML page that needs nothing else.

It is built as a tree and serialized by ElementTree, so a node's name can only ever be text.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, tostring

from pengdnn.cli.output import plain

if TYPE_CHECKING:
    from pengdnn.bridges.tensorflow.plan import Outline

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _LABEL = 118, 20, 150, 26, 17
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; color: #222 }
div { overflow: auto; max-height: 75vh; border: 1px solid #ccc }
text { font-size: 11px; pointer-events: none }
path { fill: none; stroke: #aaa }
rect { fill: #eee; stroke: #888 }
rect.fused { fill: #bfe3ff; stroke: #2a74b0 }
"""


def page(title: str, graphs: Mapping[str, Sequence["Outline"]]) -> str:
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "title").text = SubElement(body, "h1").text = plain(title).plain
    SubElement(head, "style").text = _STYLE
    SubElement(body, "p").text = (
        "pengdnn does the work of the blue nodes. Point at a node for its name, and for why it "
        "stays. Constants and variables are left out."
    )
    for heading, nodes in graphs.items():
        SubElement(body, "h2").text = plain(heading).plain
        SubElement(body, "div").append(_picture(nodes))
    return "<!doctype html>\n" + tostring(html, "unicode", method="html")


def _picture(nodes: Sequence["Outline"]) -> Element:
    places = _places(nodes)
    width, height = (max((p[axis] for p in places.values()), default=0) for axis in (0, 1))
    svg = Element("svg", width=str(width + _ACROSS), height=str(height + _DOWN))
    for node in nodes:
        x, y = places[node.name]
        for start_x, start_y in (places[name] for name in node.inputs if name in places):
            ends = start_x + _WIDTH, start_y + _HEIGHT // 2, x, y + _HEIGHT // 2
            SubElement(svg, "path", d="M{0},{1} C{2},{1} {0},{3} {2},{3}".format(*ends))
    for node in nodes:
        x, y = places[node.name]
        size = {"width": str(_WIDTH), "height": str(_HEIGHT), "class": "fused" * node.is_fused}
        box = SubElement(svg, "rect", size, x=str(x), y=str(y), rx="3")
        SubElement(box, "title").text = plain(f"{node.name}: {node.op}. {node.reason}").plain
        SubElement(svg, "text", x=str(x + 5), y=str(y + 14)).text = plain(node.op[:_LABEL]).plain
    return svg


def _places(nodes: Sequence["Outline"]) -> dict[str, tuple[int, int]]:
    """Each node stands just left of its first reader, and near its readers' height."""
    readers: dict[str, list[str]] = defaultdict(list)
    columns: dict[int, list[str]] = defaultdict(list)
    depth: dict[str, int] = {}
    for node in reversed(nodes):
        depth[node.name] = max((depth[name] + 1 for name in readers[node.name]), default=0)
        columns[depth[node.name]].insert(0, node.name)
        for name in node.inputs:
            readers[name].append(node.name)

    places: dict[str, tuple[int, int]] = {}

    def height_of_readers(name: str) -> float:
        return fmean([places[r][1] for r in readers[name] if r in places] or [0])

    for column, names in sorted(columns.items()):
        for row, name in enumerate(sorted(names, key=height_of_readers)):
            places[name] = (len(columns) - 1 - column) * _ACROSS + 4, row * _DOWN + 4
    return places
