"""The articles of a file or a download, whatever its format."""

from dnrcli import limits
from dnrcli.briefing.feeds.parsing import Document, is_markup_or_json_feed, read_feeds
from dnrcli.datasets.files import InputFile
from dnrcli.errors import InputError

_GZIP = b"\x1f\x8b"
# In XML or JSON, each of these may become an object of some hundred bytes. So their number limits the memory needed.
_STRUCTURE_MARKS = (b"<", b"=", b"&", b"{", b"[", b'"')


def read_file(file: InputFile, subscribed: bool = False) -> list[Document]:
    """Read a feed, several concatenated feeds, or a news table. Each gives one document.

    `subscribed` says that a profile follows the file. Its feeds are then limited in size, as downloads are.
    """
    name = str(file).removesuffix(".gz")
    try:
        data = _unpacked(name, file.read(limits.FEED_BYTES), limits.FEED_BYTES)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    if _is_table(data):
        return [_read_table(name, data)]
    if not subscribed:
        return read_feeds(name, data)
    _refuse_too_many_marks(name, data)
    return _within_limits(name, read_feeds(name, data))


def read_download(name: str, data: bytes, url: str, charset: str | None) -> list[Document]:
    """A feed, or a news sitemap, which is read as a table."""
    data = _unpacked(name, data, limits.FETCH_BYTES)
    if not is_markup_or_json_feed(data):
        raise InputError(f"{name} is not an RSS, Atom or JSON feed.")
    _refuse_too_many_marks(name, data)
    documents = [_read_table(name, data)] if _is_table(data) else read_feeds(name, data, url, charset)
    return _within_limits(name, documents)


def _unpacked(name: str, data: bytes, limit: int) -> bytes:
    """The data, decompressed if it is gzip. `limit` is the most bytes that this may give. Empty data is refused."""
    if data.startswith(_GZIP):
        try:
            data = InputFile.in_memory("packed.gz", data).read(limit)  # the name's ending makes it unpack
        except InputError as error:  # the user must see the real name, not the made-up one
            raise InputError(str(error).replace("packed.gz", name, 1)) from None
    if not data.strip():
        raise InputError(f"{name} is empty. Did the download fail?")
    return data


def _is_table(data: bytes) -> bool:
    """Sitemaps and WordPress exports are markup, but they are read as tables."""
    if not is_markup_or_json_feed(data):
        return True
    if b"<urlset" not in data and b"<sitemapindex" not in data and b"wordpress.org/export/" not in data:
        return False  # this quick test spares ordinary feeds the slow import below
    from dnrcli.datasets.tables.site_exports import is_site_export

    return is_site_export(data)


def _read_table(name: str, data: bytes) -> Document:
    from dnrcli.briefing.frames import articles_of
    from dnrcli.datasets import mind
    from dnrcli.datasets.tables.columns import ColumnRules
    from dnrcli.datasets.tables.reading import as_articles, read_table

    file = InputFile.in_memory(name, data)
    is_mind_news = mind.is_news(file, ColumnRules())  # the news.tsv of the MIND dataset
    news = mind.read_news(file) if is_mind_news else as_articles(read_table(file), need_ids=False)
    return Document(articles=[article for article in articles_of(news) if article.title])


def _refuse_too_many_marks(name: str, data: bytes) -> None:
    """Refuse a document that would take too much memory to parse."""
    if sum(data.count(mark) for mark in _STRUCTURE_MARKS) > limits.FEED_MARKS:
        raise InputError(f"{name} has more than the limit of {limits.FEED_MARKS:,} tags and attributes.")


def _within_limits(name: str, documents: list[Document]) -> list[Document]:
    """The same documents. Raises an error if they have too many articles, or too much text."""
    articles = [article for document in documents for article in document.articles]
    if len(articles) > limits.FEED_ITEMS:
        raise InputError(f"{name} has more than the limit of {limits.FEED_ITEMS:,} items.")
    if sum(len(text) for article in articles for text in article.texts) > limits.FEED_CHARACTERS:
        raise InputError(f"{name} has more than the limit of {limits.FEED_CHARACTERS:,} characters of text.")
    return documents
