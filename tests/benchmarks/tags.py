"""Adaptive tags beside the literal version, and the graph beside gensim, on generated data of the paper's size.

python -m tests.benchmarks.tags adaptive|graph
"""

import sys
import time
from dataclasses import replace

import numpy as np

from dnrcli.core.ragged import Ragged
from dnrcli.tags.adaptive import AdaptiveSettings, AdaptiveTags, TagIndex
from dnrcli.workflows.trial import peak_megabytes
from tests.reference.adaptive import LiteralTags

ARTICLES, USERS, TAGS = 100_000, 7425, 100_000


def adaptive():
    """Ten tags an article by Zipf's law, 20 clicks a user, and every article a candidate for a top five."""
    rng, settings = np.random.default_rng(0), AdaptiveSettings(scale="balanced", first="high", crowd=0)
    chance = 1 / np.arange(10, TAGS + 10)
    tags = Ragged.from_lists([np.unique(row) for row in rng.choice(TAGS, (ARTICLES, 10), p=chance / chance.sum())])
    sources, counts = rng.integers(3, size=len(tags.values)), tags.like(rng.integers(1, 4, len(tags.values)))
    near, cosines = rng.integers(TAGS, size=(TAGS, 5)), -np.sort(-rng.random((TAGS, 5)))
    weights = np.log(counts.values / counts.sums().repeat(tags.lengths))
    index = TagIndex(tags, sources, weights, cosines.sum(1), Ragged(near.ravel(), 5 * np.arange(TAGS + 1)))
    histories, clicks = rng.integers(ARTICLES, size=(USERS, 20)), rng.integers(ARTICLES, size=(USERS, 1))

    def timed(settings):
        fast = AdaptiveTags(index, settings)
        for user in range(USERS):
            fast.feedback(user, histories[user], clicks[user, :0], None, False)
        pool, offers, started = fast.pool(np.arange(ARTICLES)), [], time.perf_counter()
        for user in range(USERS):
            offers.append(fast.offer(user, histories[user], pool, most=5))
            fast.feedback(user, histories[user], clicks[user], offers[-1], bool(user % 2))
        return (time.perf_counter() - started) / USERS, offers

    (each, offers), megabytes = timed(settings), peak_megabytes()
    print(f"With hottest=5: {1000 * timed(replace(settings, hottest=5))[0]:.2f} ms")

    entries = list(zip(tags.values.tolist(), sources.tolist(), counts.values.tolist(), strict=True))
    articles = [entries[tags.offsets[row] : tags.offsets[row + 1]] for row in range(ARTICLES)]
    edges = [list(zip(*pair, strict=True)) for pair in zip(near.tolist(), cosines.tolist(), strict=True)]
    slow = LiteralTags(articles, edges, settings)
    for user in range(USERS):
        slow.users[user] = slow.state(user, histories[user].tolist())
    started = time.perf_counter()
    for user in range(5):
        _, best = slow.recommend(user, histories[user].tolist(), range(ARTICLES), most=5)
        slow.feedback(user, histories[user].tolist(), clicks[user].tolist(), best, bool(user % 2))
        assert best["tag"] == offers[user].best
    literal = (time.perf_counter() - started) / 5
    print(f"{1000 * each:.2f} ms, {megabytes:.0f} MB; literal {1000 * literal:,.0f} ms ({literal / each:,.0f}x)")


def graph(part=500):
    from gensim.models import KeyedVectors

    from dnrcli.tags.graph import GraphSettings, choose_threshold, correlated_pairs
    from dnrcli.text.vectors import unit

    rng = np.random.default_rng(0)
    centres = rng.standard_normal((5000, 300), np.float32)
    vectors = unit(centres[rng.integers(5000, size=TAGS)] + rng.standard_normal((TAGS, 300), np.float32))
    started = time.perf_counter()
    threshold = choose_threshold(vectors, GraphSettings())
    first, second, _ = correlated_pairs(vectors, threshold)
    seconds, megabytes = time.perf_counter() - started, peak_megabytes()
    keyed = KeyedVectors(300)
    keyed.add_vectors([str(tag) for tag in range(TAGS)], vectors)
    keyed.fill_norms()
    started = time.perf_counter()
    found = [keyed.most_similar(str(tag), topn=100) for tag in range(part)]
    loop = (time.perf_counter() - started) * TAGS / part
    for tag, near in enumerate(found):
        assert {int(key) for key, cosine in near if cosine > threshold} == {
            *second[first == tag],
            *first[second == tag],
        }
    print(f"{len(first):,} edges: {seconds:.1f} s, {megabytes:.0f} MB; gensim {loop:.0f} s ({loop / seconds:.1f}x)")


if __name__ == "__main__":
    {"adaptive": adaptive, "graph": graph}[sys.argv[1]]()
