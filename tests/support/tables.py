"""A tiny site as two tables."""

from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.workflows.build import build_dataset

NEWS = 'news_id,title,tags\n007,"Flood, then ""calm""",river;storm\n8,NA,\n9,Fire,blaze\n'
DAY = 1_700_006_400
EVENTS = [("a", "007", 0), ("b", "8", 60), ("b", "9", 120), ("a", "8", 180), ("a", "8", 240), ("b", "007", 86_400)]
CLICKS = "user_id,news_id,time\n" + "".join(f"{user},{news},{DAY + time}\n" for user, news, time in EVENTS)


def write_files(folder, files):
    """`files` holds text or bytes by path."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def build(folder, files=None, **options):
    """A dataset of these files, or of the tiny site."""
    write_files(folder, files or {"news.csv": NEWS, "clicks.csv": CLICKS})
    return build_dataset([folder], folder / "out", valid_days=0, **options)


def gathered(folder, files, columns=(), click_when=(), known=None):
    """What is read from a folder with these files."""
    write_files(folder, files)
    return gather([folder], folder, ColumnRules.parse(columns, click_when), known=known)
