"""Stories, topics and lists."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnrcli.briefing.feedback import feedback
from dnrcli.briefing.list_options import ListOptions
from dnrcli.briefing.recommend import recommend
from tests.conftest import ENCODER
from tests.support.feeds import PLAIN, all_titles, entry, rss, titles

TELKO = [
    "Cyberattack cripples Telko, Ruritania's largest mobile operator",
    "Ruritania's largest mobile carrier Telko down after cyberattack",
    "Telko, Ruritania's top mobile operator, is hit by a cyberattack",
]
OTHERS = ["Game studio investigates ransomware claim", "Ransomware shuts hospital", "Library opens on Sundays"]
RATES = ["Norway lifts interest rates", "Interest rates worry builders", "Savers cheer as interest rates stay high"]
MORNING = [entry(title, f"https://site{n}.example/a") for n, title in enumerate(TELKO + OTHERS + RATES)]
TOPICS = ("--topic", "Cyber: cyberattack, ransomware", "--topic", "Banks: interest rates", "--topic", "Sea: ferry")


@pytest.fixture
def morning(dnr):
    def run(*options, items=MORNING):
        return dnr.json("recommend", "--news", "-", "--profile", "me", *PLAIN, *options, stdin=rss(*items))

    return run


@pytest.mark.parametrize("encoder", ["none", ENCODER])
def test_a_story_appears_once_and_each_topic_and_keyword_gets_a_place(dnr, morning, encoder):
    items = morning(*TOPICS, "--top", 3, "--encoder", encoder)
    assert [item["topic"] for item in items] == ["Cyber", "Cyber", "Banks"]
    (telko,) = (item for item in items if item["also"])
    assert (sorted(all_titles([telko])), telko["other_sources"]) == (sorted(TELKO), 2)
    table = dnr("recommend", "--profile", "me", "--last").stdout
    assert all(text in table for text in ("1 more", "2 more", "nothing today", "https://site"))
    assert dnr.json("recommend", "--profile", "me", "--last") == items


@pytest.mark.parametrize(
    ("monday", "tuesday"),
    [
        ("Evacuation order for Fennick valley residents", "Evacuation order for Fennick valley residents lifted"),
        ("Agency adds one evacuation zone to its map", "Agency adds one evacuation zone to its map"),
    ],
)
def test_a_new_article_on_an_old_story_is_an_update(morning, monday, tuesday):
    (first,) = morning("--interest", "evacuation", items=[entry(monday, "/1")])
    (second,) = morning(items=[entry(monday, "/1"), entry(tuesday, "/2")])
    assert (first["update"], second["update"], second["url"]) == (False, True, "https://example.org/2")


WORDS = ["flood", "floods", "vaccine", "bridge", "harbour", "mayor", "denies", "lifted", "Fennick", "school", "opens"]
DAYS = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map(" ".join), min_size=1, max_size=12)


@settings(max_examples=25)
@given(DAYS, DAYS, st.integers(1, 4))
def test_every_new_match_is_listed_under_a_story_or_counted(tmp_path_factory, monday, tuesday, top):
    folder = tmp_path_factory.mktemp("days")
    options = ListOptions(topics=["Water: flood", "Health: vaccine"], top=top, encoder="none")
    for day, headlines in enumerate((monday, tuesday)):
        links = {f"https://example.org/{day}/{n}": title for n, title in enumerate(headlines)}
        (folder / "feed").write_bytes(rss(*(entry(title, link) for link, title in links.items())))
        briefing = recommend(options, [folder / "feed"], folder / "me")
        unfolded = [item for section in briefing.sections for item in section.folded]
        reached = [article["url"] for item in briefing.items + unfolded for article in (item, *item["also"])]
        assert {link for link, title in links.items() if "flood" in title or "vaccine" in title} <= set(reached)
        assert len(reached) == len(set(reached))
        assert sum(section.more for section in briefing.sections) == len(all_titles(unfolded))
        if briefing.items:
            feedback(folder / "me", skipped=[item["id"] for item in briefing.items])


def test_options_are_kept_and_a_preview_keeps_nothing(dnr, morning):
    assert morning("--interest", "ransomware", "--preview")
    assert not Path("me").exists()
    assert titles(morning("--interest", "ransomware, interest rates", "--exclude", "studio, Norway", "--top", 1))
    stored = Path("me").read_bytes()
    assert len(morning("--preview")) == 1
    assert not {OTHERS[0], RATES[0]} & set(all_titles(morning("--preview", "--top", 99, "--min-score", 0)))
    assert Path("me").read_bytes() == stored
    dnr("feedback", "me", "--forget", "studio", "--liked", "https://site5.example/a")  # never shown
    facts = dnr.json("info", "me")
    assert (facts["exclusions"], facts["last_liked"]) == (["Norway"], [OTHERS[2]])
    for score in ("nan", "50"):
        assert "0 to 1" in dnr.error("recommend", "--profile", "me", "--min-score", score, status=2)


def test_why(dnr, morning):
    morning("--interest", "ransomware, interest rates", "--exclude", "Norway", "--top", 2)
    reasons = [dnr("recommend", "--profile", "me", "--why", f"https://site{n}.example/a").stdout for n in range(10)]
    assert sum("was shown on" in reason for reason in reasons) == 2
    assert sum("\nIn" in reason for reason in reasons) == 2
    assert ["score of 0.5" in reasons[5], "excluded Norway" in reasons[6], "none of" in reasons[9]] == [True] * 3


def test_a_list_that_could_not_be_written_marks_nothing(dnr):
    def fail(briefing):
        raise OSError

    Path("feed").write_bytes(rss(*MORNING))
    with pytest.raises(OSError):
        recommend(ListOptions("ransomware", encoder="none"), [Path("feed")], Path("me"), deliver=fail)
    assert len(dnr.json("recommend", "--news", "feed", "--profile", "me")) == 2


def test_a_briefing_without_an_encoder_imports_no_torch(dnr):
    Path("feed").write_bytes(rss(*MORNING))
    code = "import sys; from dnrcli.cli.app import app; run = lambda line: app(line.split(), standalone_mode=False); "
    code += "run('subscribe me feed'); run('recommend --profile me --interest ransomware --encoder none'); "
    output = subprocess.check_output([sys.executable, "-c", code + "print('torch' in sys.modules)"], text=True)
    assert OTHERS[1] in output
    assert output.endswith("False\n")
