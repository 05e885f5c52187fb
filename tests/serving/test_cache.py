import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.support.service import Service, ok
from tests.support.waiting import until


@pytest.mark.own_storage
@pytest.mark.skipif(sys.platform != "linux", reason="it reads a process's mapped files")
def test_deleting_a_served_model_frees_its_mapped_file(tmp_path):
    user, item = np.divmod(np.arange(2**21 + 1000, dtype=np.int32), 1000)
    ratings = pd.DataFrame({"user": user, "item": item, "rating": (user + item) % 5})
    settings = {"factors": 1, "l2": 1, "max_iterations": 1, "rank_by": "rating"}
    request = {"algorithm": {"name": "collaborative_filtering", **settings}, "validation": "none"}
    with Service(tmp_path) as service:
        api, process = service.api, psutil.Process(service.process.pid)

        def mapped_blobs():
            return [each for each in process.memory_maps() if f"{tmp_path}/blobs" in each.path]

        api.train(ratings.to_parquet(), target="rating", model="m", **request)
        ok(api.get("/v1/models/m/recommendations?user=2097"))
        assert mapped_blobs()
        api.delete("/v1/models/m").raise_for_status()
        until(lambda: not mapped_blobs())
