"""Shows that a second checkout gets everything from a cache server that a first has filled."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.checks.checkout import Bazel, copy_sources, expect, own_server
from tools.linters.workspace import installed

MODEL = "examples/digits/model.onnx"
MODEL_LABEL = "//examples/digits:model.onnx"
HIT = "remote cache hit"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def cache_server(folder: Path, port: int) -> Iterator[None]:
    """WebDAV's GET and PUT are all of Bazel's HTTP cache protocol."""
    for store in ("ac", "cas"):
        (folder / store).mkdir(parents=True, exist_ok=True)
    options = [f"--addr=127.0.0.1:{port}", "--config=", "--log-level=ERROR"]
    rclone = installed("rclone") / "bin/rclone"
    with subprocess.Popen([rclone, "serve", "webdav", folder, *options]) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    sys.exit("FAILED: the cache server did not start")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@dataclass
class Build:
    hits: int
    executed: int  # all but what Bazel does in its own process, such as making links
    tests: set[str]
    tests_run: set[str]
    rebuilt: set[str]  # targets with an action that was out of date, hit or not


def test(bazel: Bazel, arguments: list[str], log: Path) -> Build:
    options = ["--config=ci", "--disk_cache=", "--build_event_publish_all_actions"]
    bazel("test", *options, f"--build_event_json_file={log}", *arguments)
    build = Build(0, 0, set(), set(), set())
    for event in map(json.loads, log.read_text().splitlines()):
        if (result := event.get("testResult")) is not None:
            label = event["id"]["testResult"]["label"]
            build.tests.add(label)
            if not result.get("cachedLocally") and not result["executionInfo"].get(
                "cachedRemotely"
            ):
                build.tests_run.add(label)
        elif (action := event.get("action", {})).get("label") and action["type"] != "TestRunner":
            build.rebuilt.add(action["label"])
        elif metrics := event.get("buildMetrics"):
            for runner in metrics["actionSummary"]["runnerCount"]:
                if runner["name"] == HIT:
                    build.hits += runner["count"]
                elif runner["name"] not in ("total", "internal"):
                    build.executed += runner["count"]
    return build


def change_model(checkout: Path) -> None:
    """Gives it a new doc_string, which is field 6 of a ModelProto."""
    with (checkout / MODEL).open("ab") as model:
        model.write(b"\x32\x10" + os.urandom(8).hex().encode())


def check(scratch: Path, store: Path, targets: list[str], options: list[str]) -> None:
    first, second = scratch / "first", scratch / "another/path/second"
    copy_sources(first)
    copy_sources(second)
    port = free_port()
    cache = {"KILN_REMOTE_CACHE": f"http://127.0.0.1:{port}"}
    arguments, log = [*options, "--", *targets], scratch / "events.json"

    with own_server(second, **cache, KILN_TOOLCHAIN_DIR=str(scratch / "toolchain")) as bazel:
        with cache_server(store, port):
            with own_server(first, **cache) as first_bazel:
                cold = test(first_bazel, arguments, log)
            expect(cold.executed, f"the first checkout ran {cold.executed} actions and tests")

            warm = test(bazel, arguments, log)
            expect(
                warm.hits and not warm.executed and not warm.tests_run and warm.tests == cold.tests,
                f"the second hit on {warm.hits} of {warm.hits + warm.executed} actions, and on "
                f"{len(warm.tests - warm.tests_run)} of {len(warm.tests)} tests",
                warm.tests_run,
            )

            change_model(second)
            changed = test(bazel, arguments, log)
            redone = changed.rebuilt | changed.tests_run
            expect(changed.executed, f"a change to {MODEL} ran {changed.executed} actions")
            universe = " ".join(f"'{label}'" for label in redone)
            query = f"rdeps(set({universe}), {MODEL_LABEL})"
            # A plain query would download the tools of configurations that are not in use.
            strays = redone - set(bazel("cquery", "--config=ci", *options, query).split())
            expect(
                not strays,
                f"the {len(redone)} targets that they belong to depend on it; "
                f"{len(changed.tests - changed.tests_run)} tests did not run again",
                strays,
            )

        change_model(second)
        alone = test(bazel, arguments, log)
        expect(alone.executed, f"with the server gone, {alone.executed} actions ran and passed")
