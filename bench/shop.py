"""The running shop and its load, which the benchmarks share."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Node, build

SHOPPERS = 64


@contextlib.contextmanager
def shop() -> Iterator[Node]:
    build("apps/online-boutique")
    node = Node(Path("apps/online-boutique/service.yaml"), args=["--default-route", "boutique/frontend"])
    with contextlib.redirect_stdout(sys.stderr), node:
        yield node


def setting(node: Node) -> dict[str, Any]:
    status = node.status()
    return {"accelerator": status["accelerator"], "keys": status["keys"]}


def load(port: int, seconds: int) -> dict[str, float]:
    """Shoppers with no think time. wrk keeps a script's state for each thread, so each has a thread."""
    script = Path(__file__).with_name("shoppers.lua")
    flags = [
        f"--threads={SHOPPERS}",
        f"--connections={SHOPPERS}",
        f"--duration={seconds}s",
        f"--script={script}",
    ]
    output = subprocess.check_output(["wrk", *flags, f"http://127.0.0.1:{port}"], text=True)
    figures: dict[str, float] = json.loads(output.splitlines()[-1])
    return figures


def check(name: str, ratio: float, target: float, *, met: bool) -> dict[str, Any]:
    return {"name": name, "ratio": round(ratio, 4), "target": target, "met": met}
