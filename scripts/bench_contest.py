"""Equal clusters of Mortise, Redis and Valkey side by side, and the figures that they give."""

import argparse
import csv
import itertools
import json
import os
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench_support import (
    PEERS,
    Client,
    allow_most_files,
    parser_with,
    peer_command,
    resident_bytes,
    serving,
    wait_until,
)

SERVERS = ["mortise", *PEERS]
SERVER_CPU, LOAD_CPU = sorted(os.sched_getaffinity(0))[:2]
SLOT_COUNT = 16384
TLS_PORT_OFFSET = 50


def pinned(cpu: int, command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu), *map(str, command)]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = parser_with(description)
    parser.add_argument("mortise", type=Path, help="the program; mortise-load must be beside it")
    parser.add_argument("--only", default="", help="a regular expression that picks loads")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each round on each server")
    parser.add_argument("--port", type=int, default=7900, help="the first of 100")
    parser.add_argument("--csv", type=Path, default=os.devnull, help="for bench-plot.py")
    return parser


@dataclass(frozen=True)
class Setup:
    flags: str = "--appendonly no"
    # What the peers need as well, to promise as much.
    peer_flags: str = ""
    masters: int = 1
    replicas_each: int = 0
    has_tls: bool = False


class Cluster:
    def __init__(
        self, processes: dict[int, subprocess.Popen[bytes]], load: Sequence[object] = ()
    ) -> None:
        self.processes, self.load, self.port = processes, load, min(processes)
        self.clients = [Client(port) for port in processes]

    def wait_for(self, client: Client, line: str, part: str) -> None:
        wait_until(self.processes[self.port], lambda: part in client.call(line))

    def share_slots(self, masters: int) -> None:
        starts = [SLOT_COUNT * shard // masters for shard in range(masters + 1)]
        for client, (start, end) in zip(self.clients, itertools.pairwise(starts), strict=False):
            client.expect(f"CLUSTER ADDSLOTSRANGE {start} {end - 1}", "+OK")
        for client in self.clients[1:]:
            self.wait_for(client, f"CLUSTER MEET 127.0.0.1 {self.port}", "+OK")

    def settle(self, masters: int, is_mortise: bool) -> None:
        replicas = self.clients[masters:]
        for replica, master in zip(replicas, itertools.cycle(self.clients[:masters])):
            master_id = master.call("CLUSTER MYID").strip()
            self.wait_for(replica, f"CLUSTER REPLICATE {master_id}", "+OK")
        for replica in replicas:
            self.wait_for(replica, "INFO replication", "master_link_status:up")
        for client in self.clients:
            self.wait_for(client, "CLUSTER INFO", "cluster_state:ok")
            if is_mortise:
                self.wait_for(client, "CLUSTER INFO", f"cluster_replicas_in_sync:{len(replicas)}")

    def cpu_seconds(self) -> float:
        return sum(client.cpu_seconds() for client in self.clients)

    def resident_bytes(self) -> int:
        return resident_bytes(self.processes[self.port].pid)

    def run(self, commands: str, **flags: object) -> dict[str, float]:
        """Returns the generator's report, with the CPU time of every node under "cpu"."""
        words = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in flags.items()
            if value is not False
        ]
        command = pinned(LOAD_CPU, [*self.load, *words, "--", *shlex.split(commands)])
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as generator:
            assert generator.stdin and generator.stdout
            if generator.stdout.readline():
                before = self.cpu_seconds()
                print(file=generator.stdin, flush=True)
                if report := generator.stdout.readline():
                    return {"cpu": self.cpu_seconds() - before, **json.loads(report)}
        raise SystemExit(f"the load failed on port {self.port}: {commands}")


def make_certificate(directory: str) -> tuple[str, str]:
    certificate, key = f"{directory}/node.crt", f"{directory}/node.key"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = [*request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@contextmanager
def contest(options: argparse.Namespace, setup: Setup) -> Iterator[list[Cluster]]:
    """One cluster for each of SERVERS. All of their nodes share one CPU."""
    allow_most_files()
    peer_flags = ["--repl-diskless-sync-delay", "0", *setup.peer_flags.split()]
    programs = [[options.mortise, "serve", "--bootstrap", "no"]]
    programs += [[*peer_command(name), *peer_flags] for name in PEERS]
    node_count, ports = setup.masters * (1 + setup.replicas_each), itertools.count(options.port)
    with ExitStack() as stack:
        certificate, key = make_certificate(stack.enter_context(tempfile.TemporaryDirectory()))
        tls_flags = f"--tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no"

        def start(program: list[str], port: int) -> subprocess.Popen[bytes]:
            flags = setup.flags
            if setup.has_tls:
                flags += f" --tls-port {port + TLS_PORT_OFFSET} {tls_flags}"
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            command = pinned(SERVER_CPU, [*program, *flags.split()])
            return stack.enter_context(serving(command, port, directory))

        clusters = []
        for program in programs:
            processes = {port: start(program, port) for port in itertools.islice(ports, node_count)}
            port = min(processes) + (TLS_PORT_OFFSET if setup.has_tls else 0)
            load = [options.mortise.with_name("mortise-load"), f"--port={port}"]
            clusters.append(Cluster(processes, load + [f"--cacert={certificate}"] * setup.has_tls))
            clusters[-1].share_slots(setup.masters)
        for name, cluster in zip(SERVERS, clusters, strict=True):
            cluster.settle(setup.masters, name == "mortise")
        yield clusters


class Table:
    """Prints rows as they come, and keeps them in a CSV file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_text(f"group,load,pipeline,{','.join(SERVERS)},ratio,least,most\n")
        print(f"{'ratio':>6} {'its range':>11}", *(f"{name:>9}" for name in SERVERS))

    def add(
        self,
        group: str,
        load: str,
        pipeline: int,
        rounds: Sequence[Sequence[float]],
        less_is_better: bool = False,
    ) -> None:
        """Each round has a figure for each server. A ratio above 1 means that Mortise is best."""

        def ratio(ours: float, *theirs: float) -> float:
            return min(theirs) / ours if less_is_better else ours / max(theirs)

        medians = [statistics.median(figures) for figures in zip(*rounds, strict=True)]
        least, most = (pick(itertools.starmap(ratio, rounds)) for pick in (min, max))
        shown = (f"{figure:9.{0 if figure >= 100 else 2}f}" for figure in medians)
        print(f"{ratio(*medians):6.2f} {least:5.2f}-{most:<5.2f}", *shown, group, load, flush=True)
        with self.path.open("a", newline="") as file:
            figures = (f"{figure:.6g}" for figure in (*medians, ratio(*medians), least, most))
            csv.writer(file).writerow([group, load, pipeline, *figures])
