"""Drives `sure` as a user does.

build("apps/probe")
with Node(service("probe", min_scale=2)) as node:
    assert node.request("probe.default.localhost", "/anything").status == 200
"""

from .cli import ROOT, SURE, build, sure
from .manifest import service
from .node import Node, Response
from .wait import wait_until

__all__ = ["ROOT", "SURE", "Node", "Response", "build", "service", "sure", "wait_until"]
