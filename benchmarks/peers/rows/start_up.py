"""How long commands take to start, by the wall clock, and whether kernels compile only once."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from figure import Figure, in_turn
from stack import local_stack

import freshrank


def measure(workload):
    stream = workload.stream(100_000, 20_000, 15_000)
    with local_stack(**stream.settings) as stack:
        stack.load(stream)
        user = str(stream.users[0])
        helping, asking = in_turn(
            lambda: stack.run("--help"), lambda: stack.run("recommend", user), clock=time.perf_counter
        )
    yield Figure("--help", helping, "s", 0.3)
    yield Figure("a warm recommend", asking, "s", 1.5, note=f"{len(stream.items):,} items")

    with TemporaryDirectory() as folder:
        install_read_only(Path(folder, "freshrank"))
        start = time.perf_counter()
        if not (first := kernels_compiled(folder)):
            raise AssertionError("the first start of a new installation has compiled nothing")
        note = f"the first start compiled {first} in {time.perf_counter() - start:.0f} s"
        yield Figure(
            "compiled again in a read-only installation", kernels_compiled(folder), "kernels", 0, note=note
        )


def install_read_only(package):
    """Permissions do not stop root, but a file where each cache folder would go stops anyone."""
    shutil.copytree(Path(freshrank.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()


def kernels_compiled(folder):
    """By a process that uses them all, with `folder` as its home and its site-packages."""
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "PYTHONPATH"], folder)
    environment |= {"NUMBA_CACHE_DIR": "", "NUMBA_DEBUG_CACHE": "1"}
    command = [sys.executable, "-P", "-m", "freshrank.model.warmup"]
    return subprocess.check_output(command, env=environment, text=True).count("[cache] data saved")
