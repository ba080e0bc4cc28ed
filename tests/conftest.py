from pathlib import Path

import pytest

from harness import SURE


def pytest_sessionstart() -> None:
    if not SURE.is_file():
        raise pytest.UsageError(f"{SURE} is missing: run `make build`, or set SURE_BIN")


@pytest.fixture
def state(tmp_path: Path) -> Path:
    """A state folder that does not exist yet."""
    return tmp_path / "state"
