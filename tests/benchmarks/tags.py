"""The tag graph's undirected edges beside gensim, on generated vectors: python -m tests.benchmarks.tags"""

import time

import numpy as np

from dnrcli.machine import peak_megabytes

TAGS = 100_000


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
    graph()
