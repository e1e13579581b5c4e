"""A throwaway `keelmq dev`, and Chromium to look at its console with."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from playwright.sync_api import Browser, BrowserContext, Playwright

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("KEELMQ_BINARY") or str(ROOT / "target/debug/keelmq")
FILES = ROOT / "crates/keelmq-server/console"
# How long something that must happen may take, on a machine that is very busy.
PATIENCE = 90
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("KEELMQ_", "MQ"))}


def until(what: str, condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return result


def free_ports(count: int) -> int:
    """The first of some neighbours, below those that the system gives to outgoing connections."""

    def attempt() -> int | None:
        first = random.randrange(15_000, 30_000)
        try:
            with ExitStack() as held:
                for port in range(first, first + count):
                    held.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            return None
        return first

    return until("free ports", attempt)


class Dev:
    """The members are those of the first queue manager."""

    def __init__(self, directory: Path, *flags: str) -> None:
        self.directory, self.log, self.port = directory, directory / "dev.log", free_ports(15)
        self.clients: list[subprocess.Popen[bytes]] = []
        command = [PROGRAM, "dev", "--port", str(self.port), "--data", str(directory), *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=ENVIRONMENT)

    def __enter__(self) -> Self:
        try:
            until("keelmq dev", lambda: "Ready" in self.log.read_text() or self.process.poll() is not None)
            said = self.log.read_text()
            assert self.process.poll() is None, said
        except BaseException:
            self.__exit__()
            raise
        self.urls = dict(zip("abcde", re.findall(r"Console: (.*)", said)[0].split(" or "), strict=False))
        addresses = ",".join(f"127.0.0.1:{self.port + index}" for index in range(len(self.urls)))
        self.flags = ["--conn", addresses]
        for config in re.findall(r"KEELMQ_CLIENT_CONFIG=(.*)", said):
            self.flags += ["--client-config", config.strip("'")]
        return self

    def __exit__(self, *_: object) -> None:
        for client in self.clients:
            client.kill()
            client.communicate()
        self.process.terminate()
        self.process.wait(PATIENCE)

    def run(self, *arguments: str, given: str | bytes = "") -> str:
        data = given.encode() if isinstance(given, str) else given
        command = [PROGRAM, *arguments, *self.flags]
        done = subprocess.run(command, input=data, capture_output=True, env=ENVIRONMENT, timeout=PATIENCE, check=False)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        return done.stdout.decode(errors="replace")

    def mqsc(self, *commands: str) -> str:
        return self.run("mqsc", given="\n".join(commands))

    def start(self, application: str, *arguments: str) -> subprocess.Popen[bytes]:
        """A client that runs on, with pipes that nobody reads unless the caller does."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [PROGRAM, *arguments, *self.flags]
        self.clients.append(subprocess.Popen(command, env={**ENVIRONMENT, "MQAPPLNAME": application}, **pipes))
        return self.clients[-1]

    def settled(self) -> tuple[str, list[str]]:
        """The active member and the standbys, once all are in sync."""

        def roles() -> tuple[str, list[str]] | None:
            members = json.loads(self.run("status", "--json"))["members"]
            active = [member["name"] for member in members if member["role"] == "active"]
            standbys = [member["name"] for member in members if member["role"] == "standby"]
            return (active[0], standbys) if active and all(member["in_sync"] for member in members) else None

        return until("the members to be in sync", roles)

    def send(self, member: str, number: signal.Signals) -> None:
        process = re.findall(rf"\b{member} (?:is|of \w+ runs again, as process) (\d+)", self.log.read_text())[-1]
        os.kill(int(process), number)

    @contextmanager
    def frozen(self, members: list[str]) -> Iterator[None]:
        with ExitStack() as thaw:
            for member in members:
                self.send(member, signal.SIGSTOP)
                thaw.callback(self.send, member, signal.SIGCONT)
            yield


def launch(playwright: Playwright) -> Browser:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install chromium"
    return playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


def new_context(browser: Browser, **options: Any) -> BrowserContext:
    """With CONSOLE_FROM_DISK set, scripts and styles come from the checkout, so that a change needs no build."""
    context = browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options})
    context.set_default_timeout(PATIENCE * 1000)
    if os.environ.get("CONSOLE_FROM_DISK"):
        pattern = re.compile(r"/console/.*\.(js|css|svg)$")
        context.route(pattern, lambda route: route.fulfill(path=FILES / route.request.url.split("/console/")[1]))
    return context
