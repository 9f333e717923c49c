"""Independent jobs: in turn in this process, one per GPU where there are several, or on a Dask cluster."""

import multiprocessing
import operator
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, TypeVar

from common.errors import InputError

T = TypeVar("T")


def completed(jobs: Sequence[Callable[[], T]], cluster: str | None = None) -> Iterator[tuple[int, T]]:
    """Each job's index and result, as it ends. A job must be safe to run again after a kill."""
    if cluster:
        yield from _on_cluster(jobs, cluster)
    elif len(jobs) > 1 and len(gpus := visible_gpus()) > 1:
        yield from _on_gpus(jobs, gpus)
    else:
        yield from enumerate(map(operator.call, jobs))


def visible_gpus() -> list[str]:
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in chosen.split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return query.stdout.split() if query.returncode == 0 else []


def _claim_gpu(free: Any) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = free.get()


def _on_gpus(jobs: Sequence[Callable[[], T]], gpus: list[str]) -> Iterator[tuple[int, T]]:
    context = multiprocessing.get_context("spawn")
    free = context.Queue()
    for gpu in gpus:
        free.put(gpu)
    pool = ProcessPoolExecutor(len(gpus), context, _claim_gpu, (free,))
    try:
        futures = {pool.submit(job): index for index, job in enumerate(jobs)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(jobs: Sequence[Callable[[], T]], address: str) -> Iterator[tuple[int, T]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask. Install the `cluster` extra: pip install '.[cluster]'.") from None
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}. Check --cluster.") from error
    with client:
        # The scheduler keeps each job, and gives it to another worker if its own dies.
        futures = {client.submit(job, pure=False): index for index, job in enumerate(jobs)}
        for future in distributed.as_completed(futures, loop=client.loop):
            yield futures[future], future.result()
