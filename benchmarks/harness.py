"""Timing several ways of doing one job, in turns, each in a process of its own."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

Setup = Callable[[], Callable[[], object]]  # prepares, and returns the work to time
THREADS = 2


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    megabytes: float  # the peak, above what the process held before its set-up


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _serve(setup: Setup, pipe: Connection) -> None:
    before = _peak()
    work = setup()
    while calls := pipe.recv():
        times = []
        for _ in range(calls):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        pipe.send((times, _peak() - before))


def race(sides: dict[str, Setup], rounds: int = 5, calls: int = 1) -> dict[str, Timing]:
    """The sides take turns, so that a busy machine slows all alike. The first round warms up."""
    fork, pipes, processes = multiprocessing.get_context("fork"), {}, []
    for name, setup in sides.items():
        pipes[name], far = fork.Pipe()
        processes.append(fork.Process(target=_serve, args=(setup, far), daemon=True))
        processes[-1].start()
        far.close()
    times: dict[str, list[float]] = {name: [] for name in sides}
    peaks = {}
    for number in range(rounds + 1):
        for name, pipe in pipes.items():
            pipe.send(calls)
            measured, peaks[name] = pipe.recv()
            times[name] += measured if number else []
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(0)
        process.join()
    return {name: Timing(statistics.median(times[name]), peaks[name]) for name in sides}


def show(title: str, timings: dict[str, Timing], amount: float = 0, unit: str = "") -> None:
    """The first side is ours. `amount` over the time is a rate in `unit`."""
    ours = next(iter(timings.values())).seconds
    print(f"\n{title}")
    for name, timing in timings.items():
        rate = f"{amount / timing.seconds:11,.0f} {unit}" if amount else ""
        figures = f"{timing.seconds * 1000:10.1f} ms {timing.seconds / ours:7.2f}x"
        print(f"  {name:26}{figures} {timing.megabytes:7.0f} MB {rate}", flush=True)
