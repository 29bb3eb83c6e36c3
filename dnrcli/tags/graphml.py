"""Writes the tag graph as GraphML. A node is a tag, and an edge's `kind` is "directed" or "undirected"."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from lxml import etree
from lxml.builder import E  # `E.node(...)` makes a <node> element

from dnrcli.tags.graph import TagGraph

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
# The columns of the tables of nodes and edges that are written, each with its GraphML type.
_NODE_ATTRIBUTES = {"articles": "long", "correlation": "double"}
_EDGE_ATTRIBUTES = {"kind": "string", "weight": "double", "association": "double"}
# Any control character (Unicode's class Cc), or one of the two code points U+FFFE and U+FFFF, which XML forbids.
_NOT_IN_XML = r"[\p{Cc}\x{FFFE}\x{FFFF}]"


def write_graphml(graph: TagGraph, path: Path) -> None:
    """Graph tools reject a mix of directed and undirected edges. So every edge is written as directed.

    Its attribute `kind` says which it really is.
    """
    with path.open("wb") as stream, etree.xmlfile(stream, encoding="utf-8") as file:
        file.write_declaration()
        with file.element("graphml", xmlns=_NAMESPACE):
            for key in [*_keys("node", _NODE_ATTRIBUTES), *_keys("edge", _EDGE_ATTRIBUTES)]:
                file.write(key, "\n")
            with file.element("graph", edgedefault="directed"):
                for node in _nodes(graph):
                    file.write(node, "\n")
                for edge in _edges(graph):
                    file.write(edge, "\n")


def _keys(owner: str, attributes: Mapping[str, str]) -> Iterator[etree._Element]:
    """The <key> elements that declare these attributes. `owner` is "node" or "edge"."""
    for name, type_name in attributes.items():
        yield E.key({"id": name, "for": owner, "attr.name": name, "attr.type": type_name})


def _nodes(graph: TagGraph) -> Iterator[etree._Element]:
    for node in _safe_for_xml(graph.nodes).iter_rows(named=True):
        yield E.node(*_data(node, _NODE_ATTRIBUTES), id=node["tag"])


def _edges(graph: TagGraph) -> Iterator[etree._Element]:
    """The <edge> elements. Their `label` is the kind, so that the tool Gephi does not merge two parallel edges."""
    edges = _safe_for_xml(graph.ranked())  # `ranked` adds the column `association`
    for number, edge in enumerate(edges.iter_rows(named=True)):
        data = _data(edge, _EDGE_ATTRIBUTES)
        yield E.edge(*data, id=str(number), label=edge["kind"], source=edge["source"], target=edge["target"])


def _data(row: Mapping[str, object], attributes: Mapping[str, str]) -> list[etree._Element]:
    return [E.data(str(row[name]), key=name) for name in attributes]


def _safe_for_xml(table: pl.DataFrame) -> pl.DataFrame:
    text_columns = pl.col(pl.String)
    return table.with_columns(text_columns.str.replace_all(_NOT_IN_XML, "\N{REPLACEMENT CHARACTER}"))
