#!/usr/bin/python3
"""Writes the RUNNER_* variables to files, runs its arguments, and reports the result.

The report is JSON in the container's termination message, which the guest copies to status.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HOME = Path("/runner")
TERMINATION_LOG = Path("/dev/termination-log")
# The kubelet keeps 4,096 bytes. A character takes at most six of them, as an escape.
MAX_REPORT = 4096
MAX_NAME = 200
MAX_MESSAGE = 2000
SETTINGS: Json = {
    "idle_timeout": 600,
    "job_timeout": 3600,
    "pexpect_timeout": 10,
    "pexpect_use_poll": True,
    "suppress_output_file": False,
    "suppress_ansible_output": False,
    "fact_cache": "fact_cache",
    "fact_cache_type": "jsonfile",
}
COUNTS = {"ok": "ok", "changed": "changed", "failed": "failures", "unreachable": "dark", "skipped": "skipped"}
TIMED_OUT = 254
ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def setting(name: str, default: object) -> object:
    variable = f"RUNNER_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        if text.lower() not in ("true", "false"):
            raise ValueError(f"set {variable} to true or false, not {text!r}")
        return text.lower() == "true"
    if not text.isdecimal():
        raise ValueError(f"set {variable} to a number of seconds, not {text!r}")
    return int(text)


def write(path: str, text: str, mode: str = "w") -> None:
    target = HOME / path
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ValueError(f"cannot write {target}; make it writable, or mount nothing there: {error}") from error


def given(variable: str) -> str:
    """The text of a variable, without the newlines that the Job puts around it."""
    return os.environ.get(variable, "").removeprefix("\n").removesuffix("\n\n")


def prepare(command: list[str]) -> None:
    # A mounted file wins.
    if not (HOME / "env/settings").exists():
        write("env/settings", json.dumps({name: setting(name, default) for name, default in SETTINGS.items()}))
    if inventory := given("RUNNER_INVENTORY"):
        write("inventory/inventory.yaml", inventory)
    # Without an inline playbook, this variable repeats the name of one.
    if (playbook := given("RUNNER_PLAYBOOK")) and playbook not in command:
        write("project/playbook.yaml", playbook)
    if options := given("RUNNER_CMDLINE"):
        write("env/cmdline", f"\n{options}", "a")
    if extra_vars := given("RUNNER_EXTRA_VARS"):
        write("env/extravars", extra_vars)


def run(command: list[str]) -> tuple[int, bool]:
    """The exit code, and whether the pod was told to stop."""
    child, stopped = subprocess.Popen(command), False

    def forward(number: int, _frame: object) -> None:
        nonlocal stopped
        stopped = True
        child.send_signal(number)

    # A container's first process ignores the signals that it has no handler for.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, forward)
    code = child.wait()
    return (code if code >= 0 else 128 - code), stopped


def event_files() -> set[Path]:
    return set(HOME.glob("artifacts/*/job_events/*.json"))


def read_events(files: set[Path]) -> list[Json]:
    """The events that tell how it ended. Those of tasks that went well may be many and large."""
    events = []
    for file in files:
        try:
            event = json.loads(file.read_bytes())
        except (OSError, ValueError):
            # A runner that was killed leaves its last one half written.
            continue
        if event.get("event") in ("runner_on_failed", "runner_on_unreachable", "playbook_on_stats", "error", "verbose"):
            events.append(event)
    return sorted(events, key=lambda event: event.get("counter", 0))


def message_of(result: Json) -> str:
    items = result.get("results")
    failed = (
        [item for item in items if isinstance(item, dict) and item.get("failed")] if isinstance(items, list) else []
    )
    result = failed[0] if failed else result
    parts = (result.get(field) for field in ("censored", "msg", "stderr", "module_stderr"))
    return ": ".join(str(part).strip() for part in parts if part)


def failed_task(events: list[Json], stats: Json) -> Json | None:
    rescues = Counter(stats.get("rescued") or {})
    for event in events:
        data = event.get("event_data", {})
        host = data.get("host")
        if event["event"] == "runner_on_failed" and not data.get("ignore_errors"):
            rescues[host] -= 1
            counts = rescues[host] < 0
        else:
            # One that was ignored is not in the statistics.
            counts = event["event"] == "runner_on_unreachable" and host in (stats.get("dark") or {})
        if counts:
            task, message = str(data.get("task")), message_of(data.get("res") or {})
            return {"task": task[:MAX_NAME], "host": str(host)[:MAX_NAME], "message": message[:MAX_MESSAGE]}
    return None


def complaint(events: list[Json], code: int) -> str:
    if code == TIMED_OUT:
        return "the playbook ran out of time; raise RUNNER_JOB_TIMEOUT or RUNNER_IDLE_TIMEOUT"
    printed = " ".join(event.get("stdout", "") for event in events if event["event"] in ("error", "verbose"))
    printed = " ".join(ESCAPES.sub("", printed).split())
    start = printed.find("ERROR")
    return (printed[start:][:MAX_MESSAGE] if start >= 0 else printed[-MAX_MESSAGE:]) or f"it exited with {code}"


def summarize(events: list[Json], code: int) -> Json:
    stats: Json = next((event["event_data"] for event in reversed(events) if event["event"] == "playbook_on_stats"), {})
    summary: Json = {name: sum((stats.get(field) or {}).values()) for name, field in COUNTS.items() if stats}
    if code != 0:
        task = failed_task(events, stats) if stats else None
        summary["firstFailure"] = task or {"message": complaint(events, code)}
    return summary


def report(summary: Json) -> None:
    while len(encoded := json.dumps(summary, ensure_ascii=False).encode(errors="replace")) > MAX_REPORT:
        failure = summary["firstFailure"]
        failure["message"] = failure["message"][: len(failure["message"]) // 2]
    TERMINATION_LOG.write_bytes(encoded)


def main(command: list[str]) -> int:
    # A volume for artifacts may hold those of earlier attempts.
    earlier = event_files()
    try:
        prepare(command)
        code, stopped = run(command)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        report({"firstFailure": {"message": str(error)}})
        return 1
    # An attempt that was cut short has less to tell than the one before it.
    if stopped and code != 0:
        return code
    # The playbook has had its effects, and must not be repeated for want of a report.
    try:
        report(summarize(read_events(event_files() - earlier), code))
    except Exception as error:  # noqa: BLE001
        print(f"warning: cannot report the result: {error!r}", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
