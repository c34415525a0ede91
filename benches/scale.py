"""How a fleet's work divides over workers and processes, and what a round trip between processes costs.

A few cores cannot time many workers, so the shares are counted in processor time. The round trips are timed, with ticks
of 100 moves. Among few objects each tick is a span of its own, and among many a span has dozens. It needs Linux.

Usage: python benches/scale.py BINARY
"""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

FILES = 8
JOB = "watch --queries q.csv -k 10"


def write_fleet(folder: Path, objects: int, moving: int, ticks: int) -> None:
    """Some of the objects move at each tick. `all.csv` has the records, and `in` has them again in several files."""
    rng = np.random.default_rng(1)
    places = rng.random((objects, 2))
    batches = [np.column_stack([np.arange(objects), np.zeros(objects), places])]
    for tick in range(1, ticks + 1):
        ids = rng.choice(objects, moving, replace=False)
        places[ids] += rng.normal(0, 0.2 / objects**0.5, (len(ids), 2))
        batches.append(np.column_stack([ids, np.full(len(ids), tick), places[ids]]))
    rows = np.vstack(batches)
    (folder / "in").mkdir(parents=True)
    tables = {"all.csv": rows} | {f"in/{file}.csv": rows[rows[:, 0] % FILES == file] for file in range(FILES)}
    for name, table in tables.items():
        lines = (f"{id:.0f},{tick:.0f},{x:.7f},{y:.7f}\n" for id, tick, x, y in table.tolist())
        (folder / name).write_text("id,time,x,y\n" + "".join(lines))
    np.savetxt(folder / "q.csv", rng.random((objects // 10, 2)), "%.7f", ",", header="x,y", comments="")


def start(folder: Path, flags: str) -> subprocess.Popen[bytes]:
    command = [str(Path(sys.argv[1]).resolve()), *JOB.split(), *flags.split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def seconds_of(process: subprocess.Popen[bytes]) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{process.args!r} has failed")
    return usage.ru_utime + usage.ru_stime


def busiest_thread(process: subprocess.Popen[bytes]) -> float:
    most = 0
    while process.poll() is None:
        for counters in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
            with suppress(OSError, IndexError):
                most = max(most, int(counters.read_text().split()[0]))
        time.sleep(0.02)
    if process.returncode != 0:
        sys.exit(f"{process.args!r} has failed")
    return most / 1e9


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [int(each.getsockname()[1]) for each in sockets]
    for each in sockets:
        each.close()
    return ports


def run_cluster(folder: Path, flags: str, ports: Sequence[int], public: Sequence[int]) -> list[float]:
    """Each process listens on its port, and reaches the others by their `public` ones. Gives their processor times."""
    for process, port in enumerate(ports):
        seen = [*public[:process], port, *public[process + 1 :]]
        (folder / f"hosts{process}").write_text("".join(f"127.0.0.1:{each}\n" for each in seen))
    line = f"{flags} -n {len(ports)} --hostfile hosts"
    return [seconds_of(each) for each in [start(folder, f"{line}{n} -p {n}") for n in range(len(ports))]]


class Relay:
    """Passes what comes to its own ports on to the `targets`, each way after `delay` seconds."""

    def __init__(self, targets: Sequence[int], delay: float) -> None:
        self.delay, self.loop = delay, asyncio.new_event_loop()
        self.ports = [self.loop.run_until_complete(self.listen(target)) for target in targets]
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def listen(self, target: int) -> int:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            while True:
                try:
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
                    break
                except OSError:
                    await asyncio.sleep(0.01)
            await asyncio.gather(self.pump(reader, far_writer), self.pump(far_reader, writer))

        return int((await asyncio.start_server(serve, "127.0.0.1", 0)).sockets[0].getsockname()[1])

    async def pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def deliver(chunk: bytes) -> None:
            with suppress(OSError, RuntimeError):
                writer.write(chunk) if chunk else writer.write_eof()

        with suppress(OSError):
            while chunk := await reader.read(1 << 18):
                self.loop.call_later(self.delay, deliver, chunk)
        self.loop.call_later(self.delay, deliver, b"")


def shares(folder: Path) -> None:
    write_fleet(folder, 300_000, 30_000, 90)
    for name, flags in [("no window", "--points all.csv"), ("a count window", "--points all.csv --last 250000")]:
        lone, thread = seconds_of(start(folder, flags)), busiest_thread(start(folder, f"{flags} -w 16"))
        print(f"scale, {name}: {lone:.2f} s on one worker, {lone / thread:.1f}x the busiest thread with 16 workers")
    flags = "--points in --output out/"
    lone = seconds_of(start(folder, flags))
    for ports in [free_ports(8), free_ports(16)]:
        times = run_cluster(folder, flags, ports, ports)
        print(
            f"scale, {len(ports)} processes: {lone:.2f} s alone, {lone / max(times):.1f}x the busiest process "
            f"(process 0 {times[0]:.2f} s, the others {np.mean(times[1:]):.2f} s)"
        )


def round_trips(folder: Path, objects: int, ticks: int) -> None:
    write_fleet(folder, objects, 100, ticks)
    for milliseconds in [0, 1, 20]:
        ports = free_ports(16)
        relay, begun = Relay(ports, milliseconds / 2_000), time.perf_counter()
        busy = sum(run_cluster(folder, "--points in --output out/", ports, relay.ports))
        took = time.perf_counter() - begun
        print(
            f"scale, 16 processes, {objects} objects, a round trip of {milliseconds} ms: {ticks / took:.0f} ticks/s "
            f"({took:.1f} s, with {busy:.1f} s of processor time)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shares(Path(scratch) / "large")
        round_trips(Path(scratch) / "short spans", 1_000, 100)
        round_trips(Path(scratch) / "long spans", 100_000, 2_000)
