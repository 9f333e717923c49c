import os
from functools import partial

from common import parallel


def test_with_several_gpus_each_job_sees_one(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    seen = dict(parallel.completed([partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 4))
    assert sorted(seen) == [0, 1, 2, 3] and set(seen.values()) <= {"3", "5"}
