"""Small programs that tests make on the spot."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path


def compile_c(output: Path, main: str, flags: Sequence[str] = ("-static",)) -> Path:
    """Compiles the body of a C `main`."""
    source = f"#include <stdio.h>\n#include <unistd.h>\nint main(int argc, char **argv) {{ {main} }}\n"
    subprocess.run(["cc", "-x", "c", "-", "-o", output, *flags], input=source, text=True, check=True)
    return output


def fake_program(folder: Path, name: str, script: str) -> dict[str, str]:
    """Writes a shell script, and returns an environment in which it hides the real program."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
