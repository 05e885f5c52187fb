import threading

import pytest

from app.ml.threads import CORES, parallel


@pytest.mark.parametrize("count", [2, CORES, 3 * CORES])
def test_results_keep_their_order_and_nested_work_stays_on_its_thread(count):
    def work(item):
        return item, set(parallel(lambda _: threading.get_ident(), range(3))), threading.get_ident()

    results = list(parallel(work, range(count)))
    assert [item for item, _, _ in results] == list(range(count))
    assert all(nested == {own} for _, nested, own in results)


def test_work_is_still_shared_out_after_a_failure():
    with pytest.raises(ZeroDivisionError):
        list(parallel(lambda item: 1 / item, range(2)))
    assert set(parallel(lambda _: threading.get_ident(), range(2))) != {threading.get_ident()}
