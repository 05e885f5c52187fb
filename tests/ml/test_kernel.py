import numpy as np

from app.ml.kernel import kernel


def first_doubled(values):
    return 2 * values[0]


def test_code_cached_under_another_signature_is_not_run(tmp_path, monkeypatch):
    """Two processes that compile at once may give their files the same number."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cases = np.array([1.5]), np.array([4])
    assert [kernel(first_doubled)(each) for each in cases] == [3, 8]
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())

    assert [kernel(first_doubled)(each) for each in cases] == [3, 8]
    healed = kernel(first_doubled)
    assert healed(cases[0]) == 3
    assert not healed.compiled.stats.cache_misses
