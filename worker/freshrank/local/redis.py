"""A private, real Redis that needs neither Docker nor root."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from freshrank.errors import FreshrankError, require_extra
from freshrank.store.server import OLDEST_MAJOR_VERSION

CONDA_PACKAGE = "redis-server 8.*"

# Runs a command until stdin closes. The kernel closes that pipe however we end, kill -9 included.
# The shell gives up its own output, so that ours reaches its end if the command fails.
UNTIL_STDIN_CLOSES = """
"$@" &
exec >/dev/null 2>&1
trap '' TERM
read -r _
kill -TERM 0
wait
"""


@dataclass(frozen=True)
class LocalRedis:
    url: str


@contextmanager
def local_redis(*extra_options: str) -> Iterator[LocalRedis]:
    """An empty Redis on a free loopback port. It saves nothing, and ends with the block or this process."""
    program, port = find_redis_server(), free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--maxmemory-policy", "noeviction"]
    with (
        TemporaryDirectory(prefix="freshrank-redis-") as folder,
        subprocess.Popen(
            ["/bin/sh", "-c", UNTIL_STDIN_CLOSES, "sh", program, *options, *extra_options],
            cwd=folder,  # Redis would load a dump.rdb that it found in ours
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # Ctrl-C must not take Redis from a worker that is finishing its batch
        ) as shell,
    ):
        assert shell.stdout
        with shell.stdout as log:  # closed once read, since a full pipe would block the server
            _wait_until_ready(log)
        yield LocalRedis(f"redis://127.0.0.1:{port}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_redis_server() -> Path:
    """The one on PATH if it is new enough, else conda-forge's, which is fetched once."""
    on_path = shutil.which("redis-server")
    if on_path and _major_version(on_path) >= OLDEST_MAJOR_VERSION:
        return Path(on_path).absolute()
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "freshrank", "redis").absolute()
    program = prefix / "bin" / "redis-server"
    if not program.exists():
        require_extra("demo", "rattler", "fetching Redis")
        try:
            asyncio.run(_fetch(prefix))
        except Exception as error:  # rattler's errors share no narrower base
            if not program.exists():  # else another process was quicker
                cause = " ".join(str(error).split())
                raise FreshrankError(
                    f"could not fetch Redis from conda-forge ({cause}): "
                    f"put redis-server {OLDEST_MAJOR_VERSION}.0 or newer on PATH"
                ) from error
    return program


def _major_version(program: str) -> int:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\bv=(\d+)\.", banner)
    return int(version[1]) if version else 0


async def _fetch(prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(
        ["conda-forge"], [CONDA_PACKAGE], virtual_packages=rattler.VirtualPackage.detect()
    )
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place when whole, so that an interrupted download is never taken for a Redis.
    with TemporaryDirectory(dir=prefix.parent) as staging:
        staged = Path(staging, prefix.name)
        await rattler.install(packages, staged, alternative_target_prefix=prefix, show_progress=False)
        staged.rename(prefix)


def _wait_until_ready(log: Iterable[str]) -> None:
    line = "it printed nothing"
    for line in log:
        if "Ready to accept connections" in line:
            return
    raise FreshrankError(f"the local Redis did not start: {line.strip()}")
