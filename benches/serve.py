"""Load and churn on `timely-knn serve`, durable and on loopback. It needs Linux, and nothing but Python.

Usage: serve.py BINARY [--only batches|singles|churn] [--seconds N] [-- more flags for the server]
"""

import argparse
import http.client
import json
import math
import os
import random
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

OBJECTS, FENCES, SUBSCRIBERS, BATCH = 500_000, 100_000, 20, 1_000
BATCHES_A_SECOND = 100
CONNECTIONS = 64
METRE = 1 / 111_195
PROBE = re.compile(rb'"query":"probe","point":"p(\d+)"')


@dataclass
class Server:
    port: int
    pid: int
    state: Path

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body, {"Content-Type": "application/x-ndjson"})
        response = connection.getresponse()
        reply = response.read()
        connection.close()
        assert response.status == 200, reply
        return reply

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def metric(self, name: str) -> float:
        found = re.search(rf"^timely_knn_{name} (.*)", self.call("GET", "/metrics").decode(), re.MULTILINE)
        assert found, name
        return float(found[1])

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def journal_mb(self) -> float:
        sizes = subprocess.run(["du", "-sb", self.state / "journals"], capture_output=True, check=False).stdout
        return int(sizes.split()[0]) / 1e6


@contextmanager
def serving(binary: str, folder: Path, flags: list[str]) -> Iterator[Server]:
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--checkpoint", str(folder / "state"), "--emit", "events"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            note = next((line for line in process.stderr if "listening" in line), "")
            address = re.search(r":(\d+)/", note)
            assert address, note
            yield Server(int(address[1]), process.pid, folder / "state")
        finally:
            process.kill()


def place(rng: random.Random) -> tuple[float, float]:
    """The latitude and the longitude of somewhere in a square of 100 km."""
    return 1e5 * METRE * rng.random(), 1e5 * METRE * rng.random()


def fence(rng: random.Random) -> dict[str, object]:
    """An uneven octagon, 100 to 300 m across."""
    (lat, lon), size = place(rng), rng.uniform(50, 150) * METRE
    reaches = [(size * rng.uniform(0.8, 1.2), corner * math.pi / 4) for corner in range(8)]
    ring = [[round(lon + reach * math.cos(turn), 6), round(lat + reach * math.sin(turn), 6)] for reach, turn in reaches]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def line(name: str, lat: float, lon: float, more: str = "") -> bytes:
    return f'{{"id":"{name}","lat":{lat:.6f},"lon":{lon:.6f}{more}}}\n'.encode()


def fleet(rng: random.Random) -> list[bytes]:
    """A line for each object, and then one for each that is up to 70 m from there."""
    places = [(f"v{number}", *place(rng)) for number in rng.sample(range(OBJECTS), OBJECTS)]
    step = partial(rng.uniform, -50 * METRE, 50 * METRE)
    moved = [(name, lat + step(), lon + step()) for name, lat, lon in places]
    return [line(name, lat, lon) for name, lat, lon in places + moved]


def request(body: bytes) -> bytes:
    head = (
        b"POST /points HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-ndjson\r\nContent-Length: %d\r\n\r\n"
    )
    return head % len(body) + body


class Load:
    """Writers and subscribers on one thread. A request may carry a probe: an object that enters a fence of its own."""

    def __init__(self, server: Server) -> None:
        self.server, self.selector = server, selectors.DefaultSelector()
        self.due: dict[int, float] = {}
        self.latencies: list[float] = []
        self.probes = count()
        self.replies = 0
        self.idle = [server.connect() for _ in range(CONNECTIONS)]
        for writer in self.idle:
            self.selector.register(writer, selectors.EVENT_READ, self.acknowledged)
        self.tails = {server.connect(): b"" for _ in range(SUBSCRIBERS)}
        for subscriber in self.tails:
            subscriber.sendall(b"GET /stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.selector.register(subscriber, selectors.EVENT_READ, self.streamed)
        self.run_until(lambda: all(b"]\n\n" in tail for tail in self.tails.values()))

    def acknowledged(self, writer: socket.socket) -> None:
        reply = writer.recv(4096)
        assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b'"rejected":[]}'), reply
        self.replies += 1
        self.idle.append(writer)

    def streamed(self, subscriber: socket.socket) -> None:
        tail, news = self.tails[subscriber], subscriber.recv(1 << 18)
        assert news, "a subscriber was dropped"
        now, text = time.perf_counter(), tail + news
        self.latencies += [now - self.due[int(probe[1])] for probe in PROBE.finditer(text) if probe.end() > len(tail)]
        self.tails[subscriber] = text[-64:]

    def step(self) -> None:
        for key, _ in self.selector.select(0.001):
            key.data(key.fileobj)

    def run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            self.step()

    def post(self, body: bytes, probe_due: float | None) -> None:
        self.run_until(lambda: bool(self.idle))
        if probe_due is not None:
            self.due[probe := next(self.probes)] = probe_due
            body += line(f"p{probe}", -1, -1)
        # In turn, since the server closes a connection that stays idle.
        self.idle.pop(0).sendall(request(body))

    def measure(self, name: str, size: int, send: Callable[[float], None]) -> None:
        self.due, self.latencies, self.replies = {}, [], 0
        start, cpu, rows = time.perf_counter(), self.server.cpu_seconds(), self.server.metric("rows_total")
        send(start)
        self.run_until(lambda: len(self.idle) == CONNECTIONS and len(self.latencies) == SUBSCRIBERS * len(self.due))
        seconds, updates, latencies = time.perf_counter() - start, self.replies * size, sorted(self.latencies)
        median, p99, most = (1e3 * latencies[int(share * (len(latencies) - 1))] for share in (0.5, 0.99, 1))
        print(
            f"{name}: {updates / seconds:,.0f} updates/s for {seconds:.0f} s, "
            f"{(self.server.metric('rows_total') - rows) / seconds:,.0f} events/s to each subscriber; "
            f"request to event: median {median:.1f} ms, p99 {p99:.1f} ms, max {most:.0f} ms; "
            f"{1e6 * (self.server.cpu_seconds() - cpu) / updates:.1f} us of server CPU an update, "
            f"{self.server.memory_mb():.0f} MB",
            flush=True,
        )


def load(binary: str, folder: Path, flags: list[str], only: str | None, seconds: int) -> None:
    rng = random.Random(1)
    features = ({"type": "Feature", "id": f"f{number}", "geometry": fence(rng)} for number in range(FENCES))
    (folder / "fences.geojsonl").write_text("\n".join(map(json.dumps, features)))
    lines = fleet(rng)
    batches = [b"".join(lines[first : first + BATCH]) for first in range(0, len(lines), BATCH)]
    with serving(binary, folder, ["--queries", str(folder / "fences.geojsonl"), *flags]) as server:
        server.call("PUT", "/queries/probe", b'{"lat":-1,"lon":-1,"radius":1}')
        server.call("POST", "/points", b"".join(lines[OBJECTS:]))
        clients = Load(server)

        def on_schedule(start: float) -> None:
            """Latency counts from when a batch was due, so a pause of the server shows in all that it delays."""
            for number in range(seconds * BATCHES_A_SECOND):
                due = start + number / BATCHES_A_SECOND
                while time.perf_counter() < due:
                    clients.step()
                clients.post(batches[number % len(batches)], due)

        def flat_out(bodies: list[bytes], probe_every: int) -> Callable[[float], None]:
            def send(start: float) -> None:
                for number in count():
                    clients.run_until(lambda: bool(clients.idle))
                    if (now := time.perf_counter()) > start + seconds / 3:
                        break
                    is_probe = number % probe_every == 0
                    body = b"" if is_probe and probe_every > 1 else bodies[number % len(bodies)]
                    clients.post(body, now if is_probe else None)

            return send

        if only != "singles":
            clients.measure("batches of 1,000, on schedule", BATCH, on_schedule)
            clients.measure("batches of 1,000, flat out", BATCH, flat_out(batches, 1))
        if only != "batches":
            clients.measure(f"single updates over {CONNECTIONS} connections", 1, flat_out(lines, 100))


def churn(binary: str, folder: Path, flags: list[str]) -> None:
    """Each simulated second has a new fence and 1,000 timed fixes, a tenth of them with a long id that is new."""
    rng, samples = random.Random(2), []
    places = [place(rng) for _ in range(9_973)]
    with serving(
        binary, folder, ["--last", "50000", "--keep", "speed", "--checkpoint-every", "200000", *flags]
    ) as server:
        for second in range(3_600):
            names = (100 * second + number for number in range(BATCH))
            more = f',"time":{second},"speed":{second % 90}'
            body = b"".join(line(f"vehicle-on-its-trip-{name}", *rng.choice(places), more) for name in names)
            server.call("POST", "/points", body)
            query = {"type": "Feature", "geometry": fence(rng), "radius": 500, "where": f"speed < {second}"}
            server.call("PUT", f"/queries/fence-made-in-second-{second}", json.dumps(query).encode())
            if second >= 200:
                server.call("DELETE", f"/queries/fence-made-in-second-{second - 200}")
            if second % 10 == 0:
                with server.connect() as subscriber:
                    subscriber.sendall(b"GET /stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    subscriber.recv(1)
                samples.append((server.memory_mb(), server.journal_mb()))
    quarters = [samples[first : first + len(samples) // 4] for first in range(0, len(samples), len(samples) // 4)]
    for what, column in (("memory", 0), ("journal", 1)):
        peaks = [max(sample[column] for sample in quarter) for quarter in quarters]
        print(f"churn: the most {what} in each quarter of the hour, in MB:", *(f"{peak:.0f}" for peak in peaks))
        if peaks[3] > 1.25 * peaks[1]:
            sys.exit(f"the {what} grows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", choices=["batches", "singles", "churn"])
    parser.add_argument("--seconds", type=int, default=60, help="of the batches on schedule; other loads take a third")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_intermixed_args()
    # /tmp is often in memory, where a sync costs nothing.
    if args.only != "churn":
        with tempfile.TemporaryDirectory(dir=Path(args.binary).parent) as folder:
            load(args.binary, Path(folder), args.flags, args.only, args.seconds)
    if args.only in (None, "churn"):
        with tempfile.TemporaryDirectory(dir=Path(args.binary).parent) as folder:
            churn(args.binary, Path(folder), args.flags)


if __name__ == "__main__":
    main()
