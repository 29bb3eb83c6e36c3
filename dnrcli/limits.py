"""Sizes beyond which input is refused. Each is far above what real data needs; docs/inputs.md lists them."""

LINE_BYTES = 16 * 2**20
CANDIDATES = 100_000  # in one impression
UNPACKED_BYTES = 32 * 2**30  # of one file in a zip or gzip
TABLE_BYTES = 8 * 2**30  # of a news or clicks table, which is read whole
PACKING_RATIO = 100  # how many times its own size a file may unpack to, once it passes PACKED_BYTES
PACKED_BYTES = 64 * 2**20
PACKED_ROWS = 5_000_000  # past this, a Parquet file may hold PACKING_RATIO rows a byte
SHEET_CELLS = 50_000_000  # from A1 to a sheet's last row and column
SHEET_EMPTY_CELLS = 10_000_000
FEED_BYTES = 256 * 2**20
FETCH_BYTES = 32 * 2**20  # of one downloaded feed, unpacked
FETCH_SECONDS = 10.0
FEED_ITEMS = 10_000  # of one subscribed feed
FEED_CHARACTERS = 10_000_000  # of its text, without markup
FEED_MARKS = 2_000_000  # its tags, attributes and references
PICTURE_PIXELS = 80_000_000
GRAPH_EDGES = 50_000_000

# Of the service
BODY_BYTES = 8 * 2**20
ALL_BODIES_BYTES = 128 * 2**20  # of the requests under way
SMALL_BODY_BYTES = 2**16  # such a body is taken whatever others hold
HEADER_BYTES = 2**20
REQUEST_SECONDS = 20.0  # for the headers, and again for the body
POSTED_ROWS = 10_000
RANKED = 1000  # articles in one request to /rank
TOP = 100
ID_CHARACTERS = 1000
