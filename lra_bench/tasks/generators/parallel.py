"""The one parallel routine: numbered chunks, each with its own random stream, read back in order.

Workers are fresh interpreters that import the generator and nothing of the caller's. `multiprocessing` would either
fork a process that may hold JAX's threads or run the caller's script again, and threads gain almost nothing here.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import ExitStack, closing
from typing import IO, TypeVar, cast

import numpy as np

from lra_bench.errors import InputError, RunError
from lra_bench.machine import cores

Example = TypeVar("Example")
DrawChunk = Callable[[np.random.Generator], list[Example]]

SOLO_SECONDS = 2.0  # a shorter job is done before workers would repay their start
MOST_DEFAULT_WORKERS = 8  # each holds up to some hundreds of megabytes


def draw_examples(
    draw_chunk: DrawChunk[Example],
    examples: int,
    seed: int,
    workers: int | None,
    *,
    distinct_by: Callable[[Example], Hashable] | None = None,
) -> Iterator[Example]:
    """The first `examples` of the endless sequence that `draw_chunk` and `seed` define, whatever `workers` is.

    `draw_chunk` must pickle. Workers end when the iterator is used up, closed or dropped.
    """
    if workers is None:
        workers = min(cores(), MOST_DEFAULT_WORKERS)
    for name, value, least in (
        ("number of examples", examples, 0),
        ("seed", seed, 0),
        ("number of workers", workers, 1),
    ):
        if value < least:
            raise InputError(f"The {name} must be at least {least}, not {value}.")

    def first_examples() -> Iterator[Example]:
        with closing(_chunks(draw_chunk, seed, workers)) as chunks:
            stream: Iterator[Example] = itertools.chain.from_iterable(chunks)
            yield from itertools.islice(_distinct(stream, distinct_by) if distinct_by else stream, examples)

    return first_examples()


def _distinct(stream: Iterator[Example], key: Callable[[Example], Hashable]) -> Iterator[Example]:
    seen = set()
    for example in stream:
        if (identity := key(example)) not in seen:
            seen.add(identity)
            yield example


def _draw(draw_chunk: DrawChunk[Example], seed: int, number: int) -> list[Example]:
    return draw_chunk(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number])))


def _chunks(draw_chunk: DrawChunk[Example], seed: int, workers: int) -> Generator[list[Example], None, None]:
    number, deadline = 0, time.monotonic() + SOLO_SECONDS
    while workers == 1 or time.monotonic() < deadline:
        yield _draw(draw_chunk, seed, number)
        number += 1
    with ExitStack() as stack:
        processes = [_start_worker(stack, draw_chunk, seed, number + offset, workers) for offset in range(workers)]
        for process in itertools.cycle(processes):
            try:
                chunk = pickle.load(cast(IO[bytes], process.stdout))
            except (EOFError, pickle.UnpicklingError):
                raise RunError(
                    f"A generator's worker ended with status {process.wait()}. If memory ran out, use fewer workers."
                ) from None
            yield chunk


def _start_worker(stack: ExitStack, *job: object) -> subprocess.Popen[bytes]:
    process = stack.enter_context(
        subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as parallel; parallel._work()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C reaches the caller alone, which then ends its workers
        )
    )
    stack.callback(process.kill)
    with cast(IO[bytes], process.stdin) as pipe:
        pickle.dump(job, pipe)
    return process


def _work() -> None:
    """Write every `stride`th chunk to standard output. A full pipe keeps a worker from running ahead."""
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the caller is killed, end without a word
    draw_chunk, seed, first, stride = pickle.load(sys.stdin.buffer)
    for number in itertools.count(first, stride):
        sys.stdout.buffer.write(pickle.dumps(_draw(draw_chunk, seed, number)))
        sys.stdout.buffer.flush()
