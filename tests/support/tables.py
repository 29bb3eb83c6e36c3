"""A tiny site as two tables."""

from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.workflows.build import build_dataset

NEWS = 'news_id,title,tags\n007,"Flood, then ""calm""",river;storm\n8,NA,\n9,Fire,blaze\n'
DAY = 1_700_006_400
EVENTS = [("a", "007", 0), ("b", "8", 60), ("b", "9", 120), ("a", "8", 180), ("a", "8", 240), ("b", "007", 86_400)]
CLICKS = "user_id,news_id,time\n" + "".join(f"{user},{news},{DAY + time}\n" for user, news, time in EVENTS)


def build(folder, files=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files or {"news.csv": NEWS, "clicks.csv": CLICKS}).items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return build_dataset([folder], folder / "out", valid_days=0, **options)


def gathered(folder, files, columns=(), click_when=(), known=None):
    """What is read from a folder with these files."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return gather([folder], folder, ColumnRules.parse(columns, click_when), known=known)
