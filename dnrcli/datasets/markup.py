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
_HIDDEN = re.compile(r"(?is)<(script|style)\b(?:(?!<\1).)*?</\1\s*>|<!--(?:(?!<!--).)*?-->")
_TAG = re.compile(r"""<(/?)([A-Za-z][\w:.-]*+)((?:[\s/](?:=\s*"[^"]{0,4000}"|=\s*'[^']{0,4000}'|[^<>])*+)?)>""")
_FORMATTING = frozenset({"a", "b", "i", "u", "em", "strong", "span", "font", "cite", "sub", "sup", "small"})
_INLINE = _FORMATTING | {"abbr", "acronym", "bdi", "bdo", "big", "code", "data", "del", "dfn", "ins", "kbd", "mark"}
_INLINE |= {"nobr", "q", "s", "samp", "strike", "time", "tt", "var", "wbr"}
_BREAKS = frozenset({"p", "div", "br"})
_OTHER_ELEMENTS = re.compile(
    "address|article|aside|audio|blockquote|body|button|caption|center|col|colgroup|dd|description|details|dl|dt|embed"
    "|figcaption|figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|label|li|link|main|meta|nav|noscript"
    "|object|ol|picture|pre|section|source|summary|svg|table|tbody|td|tfoot|th|thead|title|tr|ul|video|.*[:-].*"
)
_BARE_ATTRIBUTES = re.compile(r"(?i)(?:[\s/]|allowfullscreen|async|autoplay|controls|hidden|loop|muted|nowrap|open)*")


def documents(name: str, data: bytes, charset: str | None = None) -> Iterator[str]:
    """The text of each document that `cat` has joined, and of whatever stands between them.

    `charset` is that of an HTTP header, which outranks the XML declaration.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    cuts = [0]
    has_root = False
    declared = False
    for found in _LANDMARK.finditer(data):
        declaration, root, end = found.groups()
        if has_root and root and root.endswith(b">"):  # a word in a text; a real root has a version or a namespace
            continue
        if declaration or (root and (has_root or not declared)):
            cuts.append(found.start())
        if end:
            cuts.append(found.end())
        if declaration or root or end:
            has_root = bool(root)
            declared = bool(declaration)
    for start, stop in zip(cuts, [*cuts[1:], len(data)], strict=True):
        if text := _decoded(name, data[start:stop], charset).strip("\ufeff\0 \t\r\n"):
            yield text


def _decoded(name: str, data: bytes, charset: str | None) -> str:
    """UTF-8 if it mostly is, whatever it says. Otherwise the declared encoding as browsers widen it, or a guess."""
    text = data.decode(errors="replace")
    bad = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) - bad > 3 * bad:
        return text
    declaration = _DECLARED.match(data)
    for label in (charset, declaration and declaration[1].decode()):
        encoding = webencodings.lookup(label) if label else None
        if encoding and not encoding.name.startswith("utf-"):
            return encoding.codec_info.decode(data, "replace")[0]
    if not bad:
        return text
    import charset_normalizer

    best = charset_normalizer.from_bytes(data, preemptive_behaviour=False).best()
    if best:
        progress.note(f"{name} is not UTF-8 and names no other encoding, so it was read as {best.encoding}.")
    return str(best or text)


def parse(text: str) -> Element | None:
    """As much of the tree as can be made out. No entity is expanded, and nothing is fetched."""
    mended = xml_text(_FLAW.sub(_mended, text))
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


def without_cdata(text: str) -> str:
    return re.sub(_CDATA, "", text, flags=re.S)


def xml_text(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return _NO_XML_CHARACTER.sub("", text)


def text_of_html(markup: str) -> str:
    """Summaries are often plain text. So what only looks like a tag stays, as in `k<n and d>2` or `List<String>`."""
    if "<" in markup:
        closed = set(re.findall(r"</([A-Za-z][\w:.-]*)\s*>", markup))
        markup = _TAG.sub(lambda tag: _text_of_tag(tag, closed), _HIDDEN.sub(" ", markup))
    return " ".join(unescaped(markup).split())


def _text_of_tag(tag: re.Match[str], closed: set[str]) -> str:
    """Nothing for an element inside a line, and a space for any other. `closed` are the names of all end tags."""
    name = tag[2].lower()
    has_quoted_value = re.search(r"""\w=["']""", tag[3])
    is_known = name in _INLINE or name in _BREAKS or tag[2] in closed or _OTHER_ELEMENTS.fullmatch(name)
    if not (has_quoted_value or (is_known and _has_attributes_of_html(tag))):
        return tag[0]
    return "" if name in _INLINE else " "


def _has_attributes_of_html(tag: re.Match[str]) -> bool:
    return bool(_BARE_ATTRIBUTES.fullmatch(tag[3]) or re.match(r"\s+[\w:-]+=\S", tag[3]))


def without_formatting(headline: str) -> str:
    """Other tags stay as text."""

    def text_of(tag: re.Match[str]) -> str:
        name = tag[2].lower()
        if name not in _FORMATTING | _BREAKS or not _has_attributes_of_html(tag):
            return tag[0]
        return " " if name in _BREAKS else ""

    return _TAG.sub(text_of, headline)


def unescaped(text: str) -> str:
    """Only references that end with a semicolon, so that `R&D` and `&copy=1` stay."""
    return re.sub(r"&#?\w{1,32};", lambda reference: html.unescape(reference[0]), text)
