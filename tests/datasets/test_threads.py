from threading import Event

from dnrcli.datasets.threads import in_threads


def test_an_abandoned_stream_waits_for_no_thread():
    """The garbage collector may close it inside a lock of `threading`, where a wait would never end."""
    started = Event()
    released = Event()
    ended = Event()

    def call(is_slow):
        if is_slow:
            started.set()
            released.wait(timeout=5)
            ended.set()

    results = in_threads(call, [(False,), (True,)], workers=2)
    next(results)
    started.wait(timeout=5)
    results.close()
    assert not ended.is_set()
    released.set()
