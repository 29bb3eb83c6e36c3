"""E-mail, webhooks and Atom."""

import email
import email.policy
import json
import socket
from pathlib import Path

import feedparser
import lxml.html
import pytest
from aiosmtpd.controller import Controller

from tests.support.feed_server import Answer
from tests.support.feeds import PLAIN, titles

HOSTILE = (
    "Flood <script>alert(1)</script> ]]> & [a](javascript:b) <!channel> @everyone\r\nBcc: x@example.org \x1b[31m\uffff"
)
AS_TEXT = "Flood <script>alert(1)</script> ]]> & [a](javascript:b) <!channel> @everyone Bcc: x@example.org"
TOPIC = "<i>Water\r\nX-Evil=1: flood"
ROWS = [
    {"title": HOSTILE, "url": 'https://example.org/a"><b>', "abstract": "<img src=x>", "time": "2024-03-04 08:00"},
    {"title": "Łódź counts its losses after a flood", "url": "javascript:alert(1)"},
]


@pytest.fixture
def recommend(dnr):
    Path("news.json").write_text(json.dumps(ROWS))

    def run(*options, **more):
        return dnr("recommend", "--news", "news.json", "--profile", "me", "--topic", TOPIC, *PLAIN, *options, **more)

    return run


@pytest.fixture
def hook(site):
    """Its `received` are the posted objects, and its `status` is what it answers."""

    def take(request):
        site.received.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return Answer(site.status, b"{}")

    site.received = []
    site.status = 200
    site.address = site.serve("/s3cret", take).replace("http", "json")
    site.serve("/", take)
    return site


def test_by_email(recommend):
    envelopes = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            envelopes.append(envelope)
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Inbox(), hostname="127.0.0.1", port=port)
    server.start()
    try:
        result = recommend("--send", f"mailto://127.0.0.1:{port}?from=dnr@example.org&to=me@example.org")
    finally:
        server.stop()
    assert (result.stdout, "Sent 2 stories" in result.stderr) == ("", True)
    (envelope,) = envelopes
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.rcpt_tos, message["Bcc"], message["X-Evil"]) == (["me@example.org"], None, None)
    assert message["Subject"].endswith("2 stories")
    page = lxml.html.fromstring(message.get_body("html").get_content())
    assert AS_TEXT in page.text_content()
    assert "Łódź" in page.text_content()
    assert not page.xpath("//script | //img | //i | //b")
    assert page.xpath("//a/@href") == ["https://example.org/a%22%3E%3Cb%3E"]


def test_a_list_that_was_not_sent_is_not_marked_and_no_secret_shows(recommend, hook, monkeypatch):
    monkeypatch.setenv("HOOK", hook.address)
    Path("targets").write_text(f"# the desk\n{hook.address}\n")
    hook.status = 500
    failed = recommend("--send", "env:HOOK", status=1)
    assert "answered 500" in failed.stderr
    hook.status = 200
    sent = recommend("--send", "targets", "--format", "json")
    assert len(json.loads(sent.stdout)) == 2
    assert hook.received[0] == hook.received[1]
    assert AS_TEXT in hook.received[1]["message"].replace("\u2060", "")
    assert not any(live in hook.received[1]["message"] for live in ("\x1b", "\nBcc", "@everyone", "]("))
    assert "nothing was sent" in recommend("--send", hook.address).stderr
    Path("news.json").write_text(json.dumps([ROWS[0] | {"title": HOSTILE + " again"}]))
    recommend("--send", hook.address)
    assert "now reads" in hook.received[2]["message"]
    refused = recommend("--send", "nosuch://s3cret", status=2)
    assert "s3cret" not in failed.stderr + sent.stderr + refused.stderr
    assert b"s3cret" not in Path("me").read_bytes()
    assert "no address in the variable NONE" in recommend("--send", "env:NONE", status=1).stderr


def test_to_ntfy_and_as_markdown(recommend, hook):
    recommend(
        "--send", f"ntfy://127.0.0.1:{hook.server_port}/news?mode=private", "--send", f"{hook.address}?format=markdown"
    )
    plain, markdown = (message["message"] for message in hook.received)
    assert "• Flood <script>" in plain
    assert r"\<script\>alert(1)\</script\> \]\]\> \& \[a\](javascript:b) \<!channel\>" in markdown


def test_atom_reads_back(dnr, recommend):
    atom = recommend("--format", "atom").stdout
    parsed = feedparser.parse(atom)
    assert (parsed.bozo, parsed.version) == (False, "atom10")
    entries = {entry.title: entry for entry in parsed.entries}
    assert entries.keys() == {AS_TEXT, ROWS[1]["title"]}
    hostile = entries[AS_TEXT]
    assert (hostile.title_detail.type, hostile.summary) == ("text/plain", "<img src=x>")
    assert (hostile.published, hostile.tags[0].term) == ("2024-03-04T08:00:00Z", "<i>Water X-Evil=1")
    items = dnr.json("recommend", "--news", "-", "--interest", "flood", *PLAIN, stdin=atom)
    assert set(titles(items)) == entries.keys()
    assert {item["url"] for item in items} == {hostile.link, ""}
    again = feedparser.parse(dnr("recommend", "--profile", "me", "--last", "--format", "atom").stdout)
    assert [entry.id for entry in again.entries] == [entry.id for entry in parsed.entries]
