"""A `postroom dev` in a folder of its own, for a check that needs other options than the rest."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endpoint import eventually, postroom


@dataclass
class DevStack:
    folder: Path
    port: int
    dynamodb_port: int

    def run(self, *args: str) -> Any:
        return postroom(*args, folder=str(self.folder))


def port_after(words: str, file: Path) -> int:
    return int(re.findall(rf"{words}.*127\.0\.0\.1:(\d+)", file.read_text())[0])


@contextmanager
def dev_stack(name: str, *options: str, **settings: str) -> Iterator[DevStack]:
    """It keeps its data in the folder `name`, and its log beside that."""
    folder, log = Path(name), Path(f"{name}.log")
    folder.mkdir()
    with log.open("w") as output:
        command = ["postroom", "dev", "--port", "0", *options]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | settings, stdout=output, stderr=output)

    def has_started() -> bool:
        assert process.poll() is None, log.read_text()
        return "Ctrl-C stops it" in log.read_text()

    try:
        eventually(f"the stack {name!r} has started", has_started)
        dynamodb_port = port_after("AWS_ENDPOINT_URL_DYNAMODB", folder / ".postroom/env")
        yield DevStack(folder, port_after("Listening on", log), dynamodb_port)
    finally:
        process.kill()
        process.wait()
