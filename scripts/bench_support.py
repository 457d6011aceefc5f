"""What the benchmarks share: a server's process, and a client for it."""

import argparse
import os
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PEERS = {"redis": "8.8.0", "valkey": "9.1.0"}
PATIENCE_SECONDS = 300


def parser_with(description: str | None) -> argparse.ArgumentParser:
    """Its help keeps the lines of `description` as they are."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()


def allow_most_files() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(process: subprocess.Popen[bytes], condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("the server exited, or did not get ready")
        time.sleep(0.01)


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.replies = self.socket.makefile("rb")

    def call(self, line: str) -> str:
        """Runs a command whose reply is not an array."""
        self.socket.sendall(f"{line}\r\n".encode())
        head = self.replies.readline().decode().strip()
        return self.replies.read(int(head[1:]) + 2).decode() if head[0] == "$" else head

    def expect(self, line: str, start: str) -> None:
        if not (reply := self.call(line)).startswith(start):
            raise SystemExit(f"{line} gave {reply}")

    def info(self, section: str) -> dict[str, str]:
        lines = self.call(f"INFO {section}").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def cpu_seconds(self) -> float:
        fields = self.info("cpu")
        return float(fields["used_cpu_sys"]) + float(fields["used_cpu_user"])


def answers(port: int) -> bool:
    with suppress(ConnectionError):
        return Client(port).call("PING") == "+PONG"
    return False


@contextmanager
def serving(command: list[str], port: int, directory: str) -> Iterator[subprocess.Popen[bytes]]:
    """Yields once the data is loaded. Ends with SIGKILL."""
    if answers(port):
        raise SystemExit("the port is in use; choose another with --port")
    flags = ["--port", str(port), "--bind", "127.0.0.1", "--dir", directory, "--save", ""]
    flags += ["--auto-aof-rewrite-percentage", "0", "--loglevel", "warning"]
    with running([*command, *flags]) as process:
        wait_until(process, lambda: answers(port))
        yield process


def take_slots(server: subprocess.Popen[bytes], port: int) -> Client:
    client = Client(port)
    # Mortise has them already, and says so.
    client.call("CLUSTER ADDSLOTSRANGE 0 16383")
    wait_until(server, lambda: "cluster_state:ok" in client.call("CLUSTER INFO"))
    return client


def peer_command(name: str) -> list[str]:
    script = f"source tools.sh && conda_package {name}-server {PEERS[name]}"
    directory = os.environ.get(f"{name.upper()}_BIN") or subprocess.check_output(
        ["bash", "-c", script], cwd=Path(__file__).parent, text=True
    )
    return [f"{directory.strip()}/{name}-server", "--cluster-enabled", "yes"]
