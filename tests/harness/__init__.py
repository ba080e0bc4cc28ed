"""Drives `sure` as a user does.

build("apps/probe")
with Node(service("probe", min_scale=2)) as node:
    assert node.request("probe.default.localhost", "/anything").status == 200
"""

from .cli import ROOT, SURE, build, refusal, sure
from .manifest import service
from .node import Node, Response
from .programs import compile_c, fake_program
from .wait import wait_until

__all__ = [
    "ROOT",
    "SURE",
    "Node",
    "Response",
    "build",
    "compile_c",
    "fake_program",
    "refusal",
    "service",
    "sure",
    "wait_until",
]
