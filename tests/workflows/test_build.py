from pathlib import Path

import pytest

from dnrcli.datasets import domains


def test_a_build_of_news_alone_counts_its_articles(dnr):
    Path("news.csv").write_text("news_id,title\na,Flood in town\nb,Vote today\n")
    assert "0 impressions, 0 readers, 2 articles" in dnr("build-dataset", "news.csv", "-o", "data").stderr
    assert "2 articles" in dnr("info", "data").stdout


def test_a_build_of_news_alone_prints_no_table_of_splits(dnr):
    Path("news.csv").write_text("news_id,title\na,Flood in town\nb,Vote today\n")
    for printed in (dnr("build-dataset", "news.csv", "-o", "data").stderr, dnr("info", "data").stdout):
        assert "2 articles" in printed
        assert "From (UTC)" not in printed


@pytest.mark.parametrize("name", domains.PAPER_DOMAINS)
def test_a_papers_domain_may_be_typed_as_words(name):
    assert domains._paper_domain_named(name.replace("-", " ").title()) == name
