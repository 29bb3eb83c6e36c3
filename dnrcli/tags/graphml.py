"""The tag graph as GraphML."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from lxml import etree
from lxml.builder import E

from dnrcli.tags.graph import TagGraph

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_NODE_ATTRIBUTES = {"articles": "long", "correlation": "double"}  # each with its GraphML type
_EDGE_ATTRIBUTES = {"kind": "string", "weight": "double", "association": "double"}
_NOT_IN_XML = r"[\p{Cc}\x{FFFE}\x{FFFF}]"


def write_graphml(graph: TagGraph, path: Path) -> None:
    """Graph tools reject mixed graphs. So all edges are written as directed, each with its `kind`."""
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
    """The elements that declare the attributes of nodes, or of edges."""
    for name, type_name in attributes.items():
        yield E.key({"id": name, "for": owner, "attr.name": name, "attr.type": type_name})


def _nodes(graph: TagGraph) -> Iterator[etree._Element]:
    for node in _safe_for_xml(graph.nodes).iter_rows(named=True):
        yield E.node(*_data(node, _NODE_ATTRIBUTES), id=node["tag"])


def _edges(graph: TagGraph) -> Iterator[etree._Element]:
    """Gephi adds up the weights of parallel edges unless their types differ. It takes the type from the `label`."""
    for number, edge in enumerate(_safe_for_xml(graph.ranked()).iter_rows(named=True)):
        data = _data(edge, _EDGE_ATTRIBUTES)
        yield E.edge(*data, id=str(number), label=edge["kind"], source=edge["source"], target=edge["target"])


def _data(row: Mapping[str, object], attributes: Mapping[str, str]) -> list[etree._Element]:
    return [E.data(str(row[name]), key=name) for name in attributes]


def _safe_for_xml(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.String).str.replace_all(_NOT_IN_XML, "\N{REPLACEMENT CHARACTER}"))
