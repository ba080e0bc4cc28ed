# The default function: `sure run .` serves it.
spec: v0.6
name: hello
source: apps/hello
