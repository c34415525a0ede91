"""Checks the manual, which is the Markdown at the top of the repository and in `docs/`.

Usage: `python3 .ci/manual.py FOLDER-OF-THE-BINARY [PAGE...]`

- Every relative link and anchor must resolve.
- Every `sh` block is run, unless `EXCLUDED` names it. A page's blocks run in order, in one temporary folder that
  starts with the files of `make_inputs`. A `csv` block right after one must be what it prints.
- A block that is a server or a subscriber is left running for the blocks after it. A server gets a free port on
  loopback in place of `ADDRESS`, and one is started for a page that calls a server without showing it.
- Every `rust` block must be in a page that `src/lib.rs` hands to `cargo test`.
- The `python` blocks are left to `python/tests/test_manual.py`, which has the package.
"""

import csv
import gzip
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The page, a text that exactly one of its blocks has, and why that block is not run.
EXCLUDED = [
    ("README.md", "cargo test", "it needs cargo; .ci/run runs the tests, and those run the demo"),
    ("CONTRIBUTING.md", "cargo test", "it needs cargo"),
    ("docs/clusters-and-recovery.md", "--hostfile hosts", "it needs two machines"),
    ("docs/conditions.md", "Tagged::point", "it is a fragment of Rust, and examples/dispatch.rs is the whole"),
    ("docs/gpu.md", "apt-get install", "it installs packages and needs cargo"),
    ("docs/gpu.md", "cargo build --release", "it needs cargo and a GPU"),
    ("docs/gpu.md", "--torch-device cpu", "it needs a release build and PyTorch"),
    ("docs/gpu.md", "gpu-host", "it needs cargo"),
    ("docs/indexes.md", "search_fixed(queries", "it is a fragment of Rust, and the method has a doctest"),
    ("docs/indexes.md", "cargo bench", "it needs cargo, and word lists from the internet"),
    ("docs/live-feeds.md", "cargo install", "it needs cargo"),
    ("docs/live-feeds.md", "kafka://localhost:9092", "it needs a broker"),
    ("docs/live-feeds.md", "SASL_SSL", "it needs a broker"),
    ("docs/performance.md", "benches/run", "it needs cargo"),
    ("docs/python.md", "pip install", "it needs cargo; .ci/python builds and installs the package"),
]
# These pages must make their own files, and show what their commands print.
WALK_THROUGHS = ["docs/fleet-alerts.md", "docs/saved-searches.md"]
# Blocks in these languages are not commands.
DATA = {"csv", "json", "text", "toml"}

ADDRESS = "localhost:7700"
SERVER = re.compile(r"timely-knn (serve|demo --serve)\b[^\n#;&|]*")
SUBSCRIBER = re.compile(r"curl -N [^\n#;|]*")
# A block that has one of these would build, install or reach beyond loopback. It fails unless it is excluded.
OUTSIDE = re.compile(r"\b(cargo|sudo|pip)\b|://|\b(?!127\.)\d+\.\d+\.\d+\.\d+\b")
# Only a command that hangs should ever meet this.
PATIENCE_SECONDS = 300

FENCED = re.compile(r"^ *```(\S*)\n(.*?)^ *```\n", re.DOTALL | re.MULTILINE)


class Failure(Exception):
    """Something in a page is not true."""


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    shown_output: str | None


def blocks_of(page: str) -> Iterator[Block]:
    text = (ROOT / page).read_text(encoding="utf-8")
    for found in FENCED.finditer(text):
        after = FENCED.match(text, found.end() + 1)
        shown = after[2] if after and after[1] == "csv" else None
        yield Block(text.count("\n", 0, found.start()) + 1, found[1], found[2], shown)


def prose_of(path: Path) -> str:
    return FENCED.sub("", path.read_text(encoding="utf-8"))


def anchors_of(path: Path) -> set[str]:
    """The anchors that GitHub gives a page's headings. Of equal headings, only the first can be linked to here."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: str) -> Iterator[str]:
    path = ROOT / page
    prose = re.sub(r"`[^`\n]*`", "code", prose_of(path))
    for inline, reference in re.findall(r"\]\(([^)\s]+)\)|^\[[^]]+\]: (\S+)", prose, re.MULTILINE):
        link = inline or reference
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors_of(target))):
            yield f"{page}: the link {link} leads nowhere"


def make_inputs(folder: Path) -> None:
    """Writes the files that pages name and do not make, and a program `feed`. All places are within a few km."""
    rng = random.Random(1)

    def table(name: str, header: str, rows: list[list[object]]) -> None:
        with (gzip.open if name.endswith(".gz") else open)(folder / name, "wt", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])

    def json_lines(name: str, objects: list[dict[str, object]]) -> None:
        (folder / name).write_text("".join(json.dumps(each) + "\n" for each in objects))

    def place() -> list[float]:
        return [round(rng.uniform(52.365, 52.385), 5), round(rng.uniform(4.885, 4.905), 5)]

    def vector() -> list[float]:
        return [round(rng.uniform(0.1, 1), 3) for _ in range(3)]

    def stamps(step: timedelta) -> list[tuple[int, str]]:
        return [(n, (datetime(2026, 3, 2, tzinfo=UTC) + n * step).isoformat()) for n in range(60)]

    fixes = stamps(timedelta(seconds=30))
    for name in ["vans.csv", "fixes.csv", "p.csv"]:
        rows = [[at, f"van{n % 6}", *place(), rng.random() < 0.7, rng.randint(2, 8)] for n, at in fixes]
        table(name, "time,id,lat,lon,free,seats", rows)
    rows = [[n % 6, at, *place(), rng.randint(0, 20), rng.randrange(360), f"ship{n % 6}", n % 2] for n, at in fixes]
    table("ais.csv", "MMSI,BaseDateTime,LAT,LON,SOG,COG,VesselName,VesselType", rows)
    table("quakes.csv.gz", "time,latitude,longitude", [[at, *place()] for _, at in stamps(timedelta(days=10))])
    table("readings.csv", "a,b,c,class", [[*vector(), rng.choice("xy")] for _ in range(60)])
    for name in ["depots.csv", "orders.csv", "ports.csv", "q.csv", "yards.csv"]:
        table(name, "id,lat,lon,riders", [[f"q{n}", *place(), n + 1] for n in range(4)])

    ring = [[4.89, 52.37], [4.90, 52.37], [4.90, 52.38], [4.89, 52.38], [4.89, 52.37]]
    for name in ["yards.geojson", "zones.geojson"]:
        json_lines(name, [{"type": "Feature", "id": "yard", "geometry": {"type": "Polygon", "coordinates": [ring]}}])
    metas = [{"lang": rng.choice(["en", "fr"]), "price": rng.randrange(40)} for _ in range(60)]
    json_lines("articles.jsonl", [{"meta": meta, "embedding": vector()} for meta in metas])
    json_lines("saved.jsonl", [{"filter": "meta.lang = 'en' AND meta.price < 20", "embedding": vector()}])

    (folder / "feed").write_text("#!/bin/sh\nexec cat vans.csv\n")
    (folder / "feed").chmod(0o755)


@dataclass(frozen=True)
class Job:
    """A running block. It writes to files, so that it never waits for a reader."""

    process: subprocess.Popen[bytes]
    output: Path
    errors: Path

    def printed(self) -> str:
        return "".join(path.read_text(encoding="utf-8", errors="replace") for path in (self.output, self.errors))

    def finish(self) -> str:
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"it did not end, and printed\n{self.printed()}") from None
        if status != 0:
            raise Failure(f"it ended with status {status}, and printed\n{self.printed()}")
        return self.output.read_text(encoding="utf-8")

    def wait_for(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(pattern, self.printed())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"it never printed {pattern!r}, only\n{self.printed()}")
            time.sleep(0.02)
        return found


class Terminal:
    """Runs the blocks of one page. Closing `cleanup` ends all that they started."""

    def __init__(self, binaries: Path, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.folder = self.scratch / "work"
        self.folder.mkdir()
        # With these options, an HTTP error fails its block.
        (self.scratch / ".curlrc").write_text('fail-with-body\nsilent\nshow-error\nnoproxy = "*"\n')
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("TIMELY_KNN_")}
        self.environment["PATH"] = os.pathsep.join([str(binaries), str(self.folder), os.environ["PATH"]])
        self.environment["CURL_HOME"] = str(self.scratch)
        self.server: Job | None = None
        self.address = ""

    @contextmanager
    def job(self, commands: str) -> Iterator[Job]:
        logs = Path(tempfile.mkdtemp(dir=self.scratch))
        with (logs / "output").open("wb") as output, (logs / "errors").open("wb") as errors:
            process = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", commands],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        try:
            yield Job(process, logs / "output", logs / "errors")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start_server(self, command: str) -> None:
        self.stop_server()
        self.server = self.cleanup.enter_context(self.job(f"exec {command} --listen 127.0.0.1:0"))
        self.address = self.server.wait_for(r"http://(127\.0\.0\.1:\d+)/")[1]
        # The server listens before its job has started, and answers 503 until then.
        with self.job(
            f"until curl {self.address}/healthz; do kill -0 {self.server.process.pid}; sleep 0.05; done"
        ) as job:
            job.finish()

    def stop_server(self) -> None:
        server, self.server = self.server, None
        if server:
            server.process.terminate()
            server.finish()

    def run(self, block: Block) -> None:
        commands = block.text.strip()
        if outside := OUTSIDE.search(commands):
            raise Failure(f"it has {outside[0]!r}, so it cannot run here: add it to EXCLUDED")
        if SERVER.fullmatch(commands):
            self.start_server(commands)
            return
        if SERVER.search(commands):
            raise Failure("a server needs a block of its own, with nothing else in it")
        if ADDRESS in commands:
            if not self.server:
                self.start_server("timely-knn serve")
            commands = commands.replace(ADDRESS, self.address)
        if SUBSCRIBER.fullmatch(commands):
            self.cleanup.enter_context(self.job(commands)).wait_for("event: snapshot")
            return
        with self.job(commands) as job:
            printed = job.finish()
        if block.shown_output not in (None, printed):
            raise Failure(f"it printed\n{printed}and the page shows\n{block.shown_output}")


def check_blocks(page: str, binaries: Path) -> int:
    """Gives the number of blocks that were run."""
    blocks = [block for block in blocks_of(page) if block.language not in DATA]
    for text in (text for where, text, _ in EXCLUDED if where == page):
        named = [block for block in blocks if text in block.text]
        if len(named) != 1:
            raise Failure(f"{page}: EXCLUDED names {text!r}, which is in {len(named)} blocks")
        blocks.remove(named[0])
    if page in WALK_THROUGHS and not any(block.shown_output for block in blocks):
        raise Failure(f"{page} shows no output")

    is_doctest = f'include_str!("../{page}")' in (ROOT / "src/lib.rs").read_text(encoding="utf-8")
    tested = ["sh", "python", *(["rust", "rust,no_run"] if is_doctest else [])]
    for block in blocks:
        if block.language not in tested:
            raise Failure(f"{page}:{block.line}: no test runs this block, whose language is {block.language!r}")

    blocks = [block for block in blocks if block.language == "sh"]
    with ExitStack() as cleanup:
        terminal = Terminal(binaries, cleanup)
        if page not in WALK_THROUGHS:
            make_inputs(terminal.folder)
        for block in blocks:
            try:
                terminal.run(block)
                if block is blocks[-1]:
                    terminal.stop_server()
            except Failure as failure:
                raise Failure(f"{page}:{block.line}:\n{block.text}{failure}") from None
    return len(blocks)


def main() -> None:
    if len(sys.argv) < 2 or not (Path(sys.argv[1]) / "timely-knn").is_file():
        sys.exit(__doc__)
    # An exception stops the servers on its way out, and a plain signal would not.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit("stopped"))

    manual = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    named = {*sys.argv[2:], *WALK_THROUGHS, *(page for page, _, _ in EXCLUDED)}
    if unknown := named.difference(manual):
        sys.exit(f"no such page: {', '.join(sorted(unknown))}")

    failures: list[str] = []
    for page in sys.argv[2:] or manual:
        failures += broken_links(page)
        try:
            print(f"{page}: ran {check_blocks(page, Path(sys.argv[1]).resolve())} blocks", flush=True)
        except Failure as failure:
            failures.append(str(failure))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
