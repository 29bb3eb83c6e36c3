"""Write three RSS feeds of invented news, some of it in several feeds. Usage: make_feeds.py FOLDER SEED"""

import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import numpy as np

from dnrcli.sources.synthetic import stories

folder, seed = Path(sys.argv[1]), int(sys.argv[2])
rng = np.random.default_rng(seed)
news = stories(180, rng)
folder.mkdir(parents=True, exist_ok=True)
for outlet in ("Courier", "Gazette", "Herald"):
    items = "".join(
        f"<item><title>{news[number].title}</title><link>https://example.org/{outlet.lower()}/{seed}/{number}</link>"
        f"<pubDate>{format_datetime(datetime.now(UTC) - timedelta(hours=rng.uniform(0, 30)))}</pubDate></item>\n"
        for number in rng.choice(len(news), 80, replace=False)
    )
    feed = f'<rss version="2.0"><channel><title>Example {outlet}</title>\n{items}</channel></rss>\n'
    (folder / f"{outlet.lower()}.xml").write_text(feed, encoding="utf-8")
