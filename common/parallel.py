"""Independent jobs: in turn in this process, one per GPU where there are several, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

from common.errors import InputError
from common.gpu_worker import GpuWorker
from common.hardware import visible_gpus


def completed[T](
    jobs: Sequence[Callable[[], T]],
    cluster: str | None = None,
    in_turn: Callable[[Any], Iterable[Callable[[], T]]] = iter,
) -> Iterator[tuple[int, T]]:
    """Each job's index and result, as it ends. A job must be safe to run again after a kill.

    Jobs that run in this process are handed out by `in_turn(jobs)`, which may prepare one while another runs.
    """
    if cluster:
        yield from _on_cluster(jobs, cluster)
    elif len(jobs) > 1 and len(gpus := visible_gpus()) > 1:
        yield from _on_gpus(jobs, gpus)
    else:
        for index, job in enumerate(in_turn(jobs)):
            yield index, job()


def _on_gpus[T](jobs: Sequence[Callable[[], T]], gpus: list[str]) -> Iterator[tuple[int, T]]:
    """A worker gets its next job only when its last has succeeded. An error or an early exit stops them all."""
    waiting = deque(enumerate(jobs))
    running: dict[Future[T], tuple[int, GpuWorker]] = {}
    with ThreadPoolExecutor(len(gpus)) as threads, ExitStack() as workers:

        def start_next(worker: GpuWorker) -> None:
            index, job = waiting.popleft()
            running[threads.submit(worker.run, job)] = index, worker

        for gpu in gpus[: len(jobs)]:
            worker = GpuWorker(gpu)
            workers.callback(worker.stop)
            start_next(worker)
        while running:
            future = next(as_completed(running))
            index, worker = running.pop(future)
            result = future.result()
            if waiting:
                start_next(worker)
            yield index, result


def _on_cluster[T](jobs: Sequence[Callable[[], T]], address: str) -> Iterator[tuple[int, T]]:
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
