import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from pengdnn.jit import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PENGDNN_CACHE_DIR", str(tmp_path / "cache"))


def test_an_entry_is_made_once_and_kept_private():
    assert cache.cached("a", lambda: b"first") == b"first"
    assert cache.cached("a", lambda: b"second") == b"first"
    assert cache.cached("b", lambda: b"second") == b"second"
    for path in cache.directory(), *cache.entries(), cache.entries()[0].parent:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(damage):
    cache.cached("a", lambda: b"first")
    (entry,) = cache.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("a", lambda: b"second") == b"second"
    assert cache.cached("a", lambda: b"third") == b"second"


def test_an_entry_under_another_name_is_not_believed():
    cache.cached("a", lambda: b"for a")
    (a,) = cache.entries()
    cache.cached("b", lambda: b"for b")
    a.replace(next(entry for entry in cache.entries() if entry != a))
    assert cache.cached("b", lambda: b"again") == b"again"


def test_a_folder_that_others_can_write_is_not_used():
    cache.cached("a", lambda: b"first")
    cache.entries()[0].parent.chmod(0o777)
    assert cache.cached("a", lambda: b"second") == b"second"


def test_an_unusable_folder_only_costs_time():
    cache.directory().write_text("a file is in the way")
    assert cache.cached("a", lambda: b"first") == b"first"


def test_the_least_recently_used_go_first(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    cache.directory().mkdir()
    (unrelated := cache.directory() / "notes").write_bytes(bytes(9000))
    for key in "abcad":
        for entry in cache.entries():
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        cache.cached(key, lambda: bytes(1000))
    assert len(cache.entries()) == 3 and unrelated.exists()
    assert [cache.cached(key, lambda: b"gone") == b"gone" for key in "acdb"] == [0, 0, 0, 1]


def test_concurrent_writers_and_evictions_never_show_a_torn_entry(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 400_000)

    def fetch(number):
        payload = bytes([number % 7]) * 100_000
        return cache.cached(str(number % 7), lambda: payload) == payload

    with ThreadPoolExecutor(8) as writers:
        assert all(writers.map(fetch, range(600)))


def test_a_write_that_fails_midway_leaves_nothing():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        made = cache.cached("a", lambda: bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert made == bytes(5000) and cache.entries() == []
