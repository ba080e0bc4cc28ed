"""The shop's throughput, as a share of what nginx serves to the same load in the same run."""

import contextlib
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import wait_until

from .shop import check, load, setting, shop

ROUNDS = 5
SECONDS = 5
# Google's shop on gRPC, with an in-memory cart, on 2 idle cores: between its medians on an Intel host
# (0.0072) and on an AMD one (0.0081). It is not measured here.
ORIGINAL_SHARE = 0.0077
TARGET = 2


@contextlib.contextmanager
def nginx() -> Iterator[int]:
    """Answers everything with 8 KiB, the size of an average page. Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    site = f"listen 127.0.0.1:{port} reuseport; set $part {'p' * 2048}; return 200 {'${part}' * 4};"
    http = f"access_log off; keepalive_requests 1000000000; {temporary} server {{ {site} }}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "conf").write_text(
            f"daemon off; pid pid; worker_processes auto; events {{}} http {{ {http} }}"
        )
        with subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "conf"]) as server:
            try:
                wait_until(Path(folder, "pid").exists, "nginx to start")
                yield port
            finally:
                server.terminate()


def measure() -> dict[str, Any]:
    rounds = []
    with shop() as node, nginx() as ceiling_port:
        warm_up = load(node.port, SECONDS)
        for _ in range(ROUNDS):
            ceiling = load(ceiling_port, SECONDS)["rps"]
            figures = load(node.port, SECONDS)
            rounds.append({**figures, "nginx_rps": ceiling, "share": round(figures["rps"] / ceiling, 4)})
        context = setting(node)
    rounds.sort(key=lambda each: each["share"])
    median = rounds[ROUNDS // 2]
    errors = sum(each["errors"] for each in [warm_up, *rounds])
    times = median["share"] / ORIGINAL_SHARE
    return {
        **context,
        **median,
        "errors": errors,
        "shares": [each["share"] for each in rounds],
        "checks": [
            check("times the original shop, with no error", times, TARGET, met=times >= TARGET and not errors)
        ],
    }
