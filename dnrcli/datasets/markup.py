"""XML and HTML as sites really serve them: several documents in a row, in any encoding, and not quite well formed."""

import codecs
import html
import re
from collections.abc import Iterator
from html.entities import html5
from typing import TypeAlias

import webencodings
from lxml import etree

from dnrcli import progress

Element: TypeAlias = etree._Element

_DECLARED = re.compile(rb"""<\?xml[^>]{0,200}?encoding\s*=\s*["']([\w.:-]+)""")
_CDATA = r"<!\[CDATA\[.*?(?:\]\]>|\Z)"
_LANDMARK = re.compile(
    _CDATA.encode() + rb"|(<\?xml\s)|(<(?:rss|feed|rdf:RDF|opml)[\s>])|(</(?:rss|feed|rdf:RDF|opml)\s*>)", re.S
)
_FLAW = re.compile(
    _CDATA + r"|&(?!(?:amp|lt|gt|quot|apos);)(#[xX]?[0-9a-fA-F]{1,8};|\w{1,32};)?|<(?![A-Za-z_/!?])", re.S
)
_NO_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_HIDDEN = re.compile(r"(?is)<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)")
_BLOCK = re.compile(r"(?i)</?(?:p|br|div|li|tr|td|h[1-6]|blockquote|figcaption)\b[^<>]*>")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def documents(name: str, data: bytes) -> Iterator[str]:
    """The text of each document that `cat` has joined, and of whatever stands between them."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    cuts, has_root, declared = [0], False, False
    for found in _LANDMARK.finditer(data):
        declaration, root, end = found.groups()
        if declaration or (root and (has_root or not declared)):
            cuts.append(found.start())
        if end:
            cuts.append(found.end())
        if declaration or root or end:
            has_root, declared = bool(root), bool(declaration)
    for start, stop in zip(cuts, [*cuts[1:], len(data)], strict=True):
        if text := _decoded(name, data[start:stop]).strip("\ufeff\0 \t\r\n"):
            yield text


def _decoded(name: str, data: bytes) -> str:
    """UTF-8 if it mostly is, whatever it says. Otherwise the declared encoding as browsers widen it, or a guess."""
    text = data.decode(errors="replace")
    bad = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) - bad > 3 * bad:
        return text
    label = _DECLARED.match(data)
    declared = webencodings.lookup(label[1].decode()) if label else None
    if declared and not declared.name.startswith("utf-"):
        return declared.codec_info.decode(data, "replace")[0]
    if not bad:
        return text
    import charset_normalizer

    best = charset_normalizer.from_bytes(data, preemptive_behaviour=False).best()
    if best:
        progress.note(f"{name} is not UTF-8 and names no other encoding, so it was read as {best.encoding}.")
    return str(best or text)


def parse(text: str) -> Element | None:
    """As much of the tree as can be made out. No entity is expanded, and nothing is fetched."""
    mended = _NO_XML_CHARACTER.sub("", _FLAW.sub(_mended, text))
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False, no_network=True, huge_tree=True)
    try:
        return etree.fromstring(mended.encode(), parser)
    except etree.XMLSyntaxError:
        return None


def _mended(flaw: re.Match[str]) -> str:
    if flaw[0].startswith("<!["):
        return flaw[0]
    reference = flaw[1] or ""
    if reference.startswith("#"):
        return html.escape(html.unescape(flaw[0]).replace("\ufffd", ""))  # halves of an emoji go
    return html.escape(html5.get(reference, flaw[0]))


def text_of_html(markup: str) -> str:
    if "<" in markup:
        markup = _TAG.sub("", _BLOCK.sub(" ", _HIDDEN.sub(" ", markup)))
    return " ".join(unescaped(markup).split())


def unescaped(text: str) -> str:
    """Only references that end with a semicolon, so that `R&D` and `&copy=1` stay."""
    return re.sub(r"&#?\w{1,32};", lambda reference: html.unescape(reference[0]), text)
