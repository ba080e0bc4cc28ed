"""What the shop costs while nobody shops, after it has been under load."""

import re
import time
from pathlib import Path
from typing import Any

from .shop import check, load, setting, shop

SECONDS = 20
CORE_TARGET = 0.01
MEMORY_TARGET_MIB = 32


def cpu_seconds(pids: list[int]) -> float:
    threads = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def private_mib(pid: int) -> float:
    sizes = re.findall(
        r"^Private_\w+: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE
    )
    return round(sum(map(int, sizes)) / 1024, 1)


def measure() -> dict[str, Any]:
    with shop() as node:
        load(node.port, 10)
        status = node.status()
        others = [node.process.pid, *(pool["keeper_pid"] for pool in status["pools"])]
        pids = [*others, *(each["pid"] for each in status["instances"] + status["gateways"])]
        start, used = time.monotonic(), cpu_seconds(pids)
        time.sleep(SECONDS)
        cores = (cpu_seconds(pids) - used) / (time.monotonic() - start)
        memory = {each["service"]: private_mib(each["pid"]) for each in status["instances"]}
        context = setting(node)
    largest = max(memory.values()) / MEMORY_TARGET_MIB
    return {
        **context,
        "private_mib": memory,
        "checks": [
            check("share of a core, all processes together", cores, CORE_TARGET, met=cores < CORE_TARGET),
            check(f"largest instance over {MEMORY_TARGET_MIB} MiB", largest, 1, met=largest < 1),
        ],
    }
