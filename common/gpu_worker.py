"""A process that runs jobs on one GPU, and ends when its parent does.

It is a plain subprocess, since `multiprocessing` would run the user's script again, and could name the card only after
that script's imports. Jobs go down its standard input, and results come back up its standard output.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

import cloudpickle


class GpuWorker:
    """The parent's handle on one worker. It serves many jobs, so Keras starts and a model loads only once."""

    def __init__(self, gpu: str) -> None:
        self.gpu = gpu
        environment = {"PYTHONWARNINGS": "ignore", **os.environ}
        environment["CUDA_VISIBLE_DEVICES"] = gpu
        environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
        environment["TTY_COMPATIBLE"] = "0"  # lines of progress, since several workers' bars would overwrite each other
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )

    def run[T](self, job: Callable[[], T]) -> T:
        """Wait for the job's result, or raise what the job raised."""
        request = cloudpickle.dumps(job)
        try:
            _send(self._process.stdin, request)
            reply = _receive(self._process.stdout)
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            status = self._process.wait()
            raise ChildProcessError(
                f"the process on GPU {self.gpu} ended with status {status}, perhaps for lack of memory"
            ) from None
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """End the worker at once. Jobs are safe against a kill."""
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with suppress(BrokenPipeError):  # a job was half sent
            self._process.stdin.close()


def _send(pipe: IO[bytes], message: bytes) -> None:
    """Messages are pickled once more, which frames them: one that cannot be unpickled leaves the pipe in order."""
    pickle.dump(message, pipe)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    return pickle.load(pipe)


def _listen(requests: SimpleQueue[bytes]) -> None:
    """However the parent ends, the system closes its pipe. Then leave, even in the middle of a job."""
    try:
        while True:
            requests.put(_receive(sys.stdin.buffer))
    finally:
        os._exit(1)


def _reply_to(request: bytes) -> bytes:
    try:
        job = pickle.loads(request)
        return cloudpickle.dumps((job(), None))
    except Exception as error:
        trace = traceback.format_exc()
        error.add_note(f"In the GPU worker:\n{trace}")
        try:
            reply = cloudpickle.dumps((None, error))
            pickle.loads(reply)
        except Exception:  # TensorFlow's errors can hold a graph
            reply = pickle.dumps((None, RuntimeError(trace)))
        return reply


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process of the terminal; the parent answers it
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a job prints must not enter the replies
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    try:
        while True:
            reply = _reply_to(requests.get())
            sys.stdout.flush()
            _send(replies, reply)
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve()
