"""Reads XML and HTML as sites really serve them: several documents in a row, in any encoding, and with small flaws."""

import codecs
import html
import re
from collections.abc import Iterator
from html.entities import html5
from itertools import pairwise
from typing import TypeAlias

import webencodings
from lxml import etree

from dnrcli import progress

Element: TypeAlias = etree._Element

# XML.
# Matches the start of <?xml version="1.0" encoding="utf-8"?>. The group `label` is then utf-8.
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]{0,200}?encoding\s*=\s*["'](?P<label>[\w.:-]+)""")
# Literal text, from <![CDATA[ to ]]> or to the end. The patterns below match it first, so that they skip its content.
_CDATA = r"<!\[CDATA\[.*?(?:\]\]>|\Z)"
_ROOT_NAMES = "(?:rss|feed|rdf:RDF|opml)"
_DECLARATION = r"(?P<declaration><\?xml\s)"  # the start of <?xml version="1.0"?>
_ROOT_START = rf"(?P<root_start><{_ROOT_NAMES}[\s>])"  # <rss>, or the start of <rss version="2.0">
_ROOT_END = rf"(?P<root_end></{_ROOT_NAMES}\s*>)"  # </rss>
_DOCUMENT_EDGE = re.compile(f"{_CDATA}|{_DECLARATION}|{_ROOT_START}|{_ROOT_END}".encode(), re.S)
_XML_REFERENCE = "(?:amp|lt|gt|quot|apos);"  # what follows the & in one of XML's five named references
_NUMBERED_REFERENCE = r"#[xX]?[0-9a-fA-F]{1,8};"  # what follows the & in &#8217; or &#x2019;
_NAMED_REFERENCE = r"\w{1,32};"  # what follows the & in &nbsp;
# An `&` that does not begin one of XML's five named references, as in `R&D`, `&nbsp;` or `&#8217;`.
_OTHER_AMPERSAND = f"&(?!{_XML_REFERENCE})(?P<reference>{_NUMBERED_REFERENCE}|{_NAMED_REFERENCE})?"
_STRAY_BRACKET = r"<(?![A-Za-z_/!?])"  # a < that cannot begin a tag, as in `a < b`
_FLAW = re.compile(f"{_CDATA}|{_OTHER_AMPERSAND}|{_STRAY_BRACKET}", re.S)
# Control characters other than tabs and line ends, halves of surrogate pairs, and two codes that are no characters.
_ILLEGAL_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REPLACEMENT = "\ufffd"  # the character that a decoder writes for invalid bytes
_GOOD_PER_BAD = 3  # text is UTF-8 if it has over this many valid non-ASCII characters for each invalid one

# HTML.
_SCRIPT_STYLE_OR_COMMENT = re.compile(
    r"""
    <(script|style)\b   # the start of <script> or <style>; \1 below is that name
    (?:(?!<\1).)*?      # any text in which no second such element starts
    </\1\s*>            # the end tag
    |
    <!--                # or the start of a comment
    (?:(?!<!--).)*?     # any text in which no second comment starts
    -->
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# Matches ="text" or ='text'. The text may contain < and >. Its length is limited, so that an unclosed quote is cheap.
_QUOTED_VALUE = r"""=\s*"[^"]{0,4000}"|=\s*'[^']{0,4000}'"""
# Matches <a href="/x">, </a> or <br/>. `*+` is like `*`, but it never backtracks.
_TAG = re.compile(
    rf"""
    </?
    (?P<name> [A-Za-z][\w:.-]*+ )
    (?P<attributes>                             # this is empty in a tag such as <b>
        (?:
            [\s/]                               # a space or a slash ends the name
            (?: {_QUOTED_VALUE} | [^<>] )*+     # < and > are allowed only inside quotes
        )?
    )
    >
    """,
    re.VERBOSE,
)
_END_TAG = re.compile(r"</([A-Za-z][\w:.-]*)\s*>")  # Matches </div>. The group is the name.
_START_OF_QUOTED_VALUE = re.compile(r"""\w=["']""")  # the f=" of href="/x"
_START_OF_ATTRIBUTE = re.compile(r"\s+[\w:-]+=\S")  # a space, a name, = and one more character, as in ` width=3`
_HTML_REFERENCE = re.compile(r"&#?\w{1,32};")  # &eacute; or &#233;
# The names of HTML's elements. An inline element does not separate words. _FORMATTING has those that only style text.
_FORMATTING = frozenset({"a", "b", "i", "u", "em", "strong", "span", "font", "cite", "sub", "sup", "small"})
_INLINE = _FORMATTING | {"abbr", "acronym", "bdi", "bdo", "big", "code", "data", "del", "dfn", "ins", "kbd", "mark"}
_INLINE |= {"nobr", "q", "s", "samp", "strike", "time", "tt", "var", "wbr"}
_BREAKS = frozenset({"p", "div", "br"})
_OTHER_ELEMENTS = re.compile(
    "address|article|aside|audio|blockquote|body|button|caption|center|col|colgroup|dd|description|details|dl|dt|embed"
    "|figcaption|figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|label|li|link|main|meta|nav|noscript"
    "|object|ol|picture|pre|section|source|summary|svg|table|tbody|td|tfoot|th|thead|title|tr|ul|video"
    "|.*[:-].*"  # a name with a prefix, or that of a custom element
)
# Any number of spaces, slashes and attributes that need no value, as in `<video controls muted/>`.
_BARE_ATTRIBUTES = re.compile(r"(?i)(?:[\s/]|allowfullscreen|async|autoplay|controls|hidden|loop|muted|nowrap|open)*")


def documents(name: str, data: bytes, charset: str | None = None) -> Iterator[str]:
    """The text of each XML document in `data`, and of any text between them. `cat *.xml` makes such data.

    `name` is used in notes. `charset` comes from an HTTP header, and wins over the encoding that the XML declares.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # our patterns for bytes cannot match UTF-16
        data = data.decode("utf-16", "replace").encode()
    for start, stop in pairwise([0, *_document_edges(data), len(data)]):
        text = _decoded(name, data[start:stop], charset).strip("\ufeff\0 \t\r\n")
        if text:
            yield text


def _document_edges(data: bytes) -> Iterator[int]:
    """The places where a document starts or ends."""
    previous_kind = None
    for match in _DOCUMENT_EDGE.finditer(data):
        kind = match.lastgroup  # the name of the group that matched
        if kind is None:  # CDATA
            continue
        if kind == "declaration":
            yield match.start()
        elif kind == "root_end":
            yield match.end()
        elif kind == "root_start":
            is_inside_document = previous_kind == "root_start"
            has_no_attributes = match[0].endswith(b">")
            if is_inside_document and has_no_attributes:
                continue  # A bare `<feed>` inside a document is a word of its text. A real root has attributes.
            if previous_kind != "declaration":  # A root starts a document, unless its declaration has just done so.
                yield match.start()
        previous_kind = kind


def _decoded(name: str, data: bytes, charset: str | None) -> str:
    """Decode the data. Feeds often declare a wrong encoding, so data that looks like UTF-8 is read as UTF-8.

    Other data is read in the encoding that it declares, or else in one that is guessed.
    """
    as_utf8 = data.decode(errors="replace")
    bad_count = as_utf8.count(_REPLACEMENT)
    ascii_count = len(as_utf8.encode("ascii", "ignore"))
    good_count = len(as_utf8) - ascii_count - bad_count  # the valid characters that are not ASCII
    if good_count > _GOOD_PER_BAD * bad_count:
        return as_utf8
    declared_names = [charset] if charset else []
    declaration = _DECLARED_ENCODING.match(data)
    if declaration:
        declared_names.append(declaration["label"].decode())
    for declared_name in declared_names:
        encoding = webencodings.lookup(declared_name)  # as in browsers, where latin-1 means windows-1252
        if encoding and not encoding.name.startswith("utf-"):  # UTF-8 was tried above, and UTF-16 in `documents`
            text, _ = encoding.codec_info.decode(data, "replace")
            return text
    if not bad_count:  # plain ASCII
        return as_utf8
    import charset_normalizer

    # With `preemptive_behaviour=False`, the guess ignores any encoding that the data declares.
    guess = charset_normalizer.from_bytes(data, preemptive_behaviour=False).best()
    if not guess:
        return as_utf8
    progress.note(f"{name} is not UTF-8 and names no other encoding, so it was read as {guess.encoding}.")
    return str(guess)


def parse(text: str) -> Element | None:
    """The root of as much of the tree as can be recovered. No entity is expanded, and nothing is fetched."""
    mended = xml_text(_FLAW.sub(_mended, text))
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False, no_network=True, huge_tree=True)
    try:
        return etree.fromstring(mended.encode(), parser)
    except etree.XMLSyntaxError:
        return None


def _mended(flaw: re.Match[str]) -> str:
    """Valid XML for a match of _FLAW."""
    text = flaw[0]
    if text.startswith("<!["):  # CDATA is not a flaw
        return text
    reference = flaw["reference"] or ""
    if reference.startswith("#"):
        # `unescape` gives _REPLACEMENT for an invalid number, such as half of a surrogate pair. We drop that character.
        character = html.unescape(text).replace(_REPLACEMENT, "")
        return html.escape(character)
    # `html5` gives the character for a name such as `nbsp;`. An unknown name, or a bare & or <, stays as plain text.
    plain_text = html5.get(reference, text)
    return html.escape(plain_text)


def without_cdata(text: str) -> str:
    return re.sub(_CDATA, "", text, flags=re.S)


def xml_text(text: str) -> str:
    """The text without the characters that XML cannot hold."""
    return _ILLEGAL_IN_XML.sub("", text)


def text_of_html(markup: str) -> str:
    """The visible text, on one line.

    The input is often plain text. So what only looks like a tag stays, as in `k<n and d>2` or `List<String>`.
    """
    if "<" in markup:
        end_tag_names = set(_END_TAG.findall(markup))
        markup = _SCRIPT_STYLE_OR_COMMENT.sub(" ", markup)
        markup = _TAG.sub(lambda tag: _replacement_of_tag(tag, end_tag_names), markup)
    return " ".join(unescaped(markup).split())


def _replacement_of_tag(tag: re.Match[str], end_tag_names: set[str]) -> str:
    """Nothing for an inline element such as `<b>`, and a space for any other. What is not a real tag stays."""
    name = tag["name"].lower()
    has_quoted_value = _START_OF_QUOTED_VALUE.search(tag["attributes"])
    has_end_tag = tag["name"] in end_tag_names
    is_element = has_end_tag or name in _INLINE or name in _BREAKS or _OTHER_ELEMENTS.fullmatch(name)
    is_well_formed = is_element and _could_be_attributes(tag["attributes"])
    is_real_tag = has_quoted_value or is_well_formed  # prose hardly ever has name="value" between < and >
    if not is_real_tag:
        return tag[0]
    return "" if name in _INLINE else " "


def _could_be_attributes(text: str) -> bool:
    """Whether the text after a tag's name is empty, holds only HTML's bare attributes, or begins with `name=value`."""
    return bool(_BARE_ATTRIBUTES.fullmatch(text) or _START_OF_ATTRIBUTE.match(text))


def without_formatting(headline: str) -> str:
    """Remove tags such as `<b>` and `<br>`. Other tags stay, because a headline may be about them."""

    def replacement(tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        if name not in _FORMATTING | _BREAKS or not _could_be_attributes(tag["attributes"]):
            return tag[0]
        return " " if name in _BREAKS else ""

    return _TAG.sub(replacement, headline)


def unescaped(text: str) -> str:
    """Replace references such as `&eacute;`. They must end with a semicolon, so that `R&D` and `&copy=1` stay."""
    return _HTML_REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)
