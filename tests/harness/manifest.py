"""Writes Knative Services."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def service(
    name: str,
    *,
    image: str | None = None,
    namespace: str = "default",
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
    min_scale: int = 1,
    memory: str | None = None,
    timeout_seconds: int | None = None,
    cluster_local: bool = False,
    annotations: Mapping[str, str] | None = None,
    template_annotations: Mapping[str, str] | None = None,
) -> str:
    """The manifest of one Service. Its image is `dev.local/NAME` unless given."""
    container: dict[str, Any] = {"image": image or f"dev.local/{name}"}
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    if args:
        container["args"] = list(args)
    if memory:
        container["resources"] = {"limits": {"memory": memory}}
    spec: dict[str, Any] = {"containers": [container]}
    if timeout_seconds:
        spec["timeoutSeconds"] = timeout_seconds
    metadata: dict[str, Any] = {"name": name, "namespace": namespace, "annotations": dict(annotations or {})}
    if cluster_local:
        metadata["labels"] = {"networking.knative.dev/visibility": "cluster-local"}
    scale = {"autoscaling.knative.dev/min-scale": str(min_scale)}
    template = {"metadata": {"annotations": {**scale, **(template_annotations or {})}}, "spec": spec}
    document = {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"template": template},
    }
    return json.dumps(document, indent=2, ensure_ascii=False)
