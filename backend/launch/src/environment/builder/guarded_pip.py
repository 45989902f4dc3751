"""Runs pip so that it starts no program and follows no URL that a package names.

--only-binary does not cover a dependency such as "a @ https://host/a.tar.gz" in a wheel's own
metadata. pip would fetch that from anywhere, and run its setup.py. If a later pip lacks one of the
names that are replaced here, this script fails, and nothing is downloaded.
"""

from __future__ import annotations

import collections
import os
import runpy
import sys
from typing import Any

from pip._internal.exceptions import InstallationError
from pip._internal.req.req_install import InstallRequirement
from pip._vendor.packaging import markers
from pip._vendor.urllib3.util import connection

INDEX_UNREACHABLE = 75
CONNECT_TIMEOUT_S = 5
MAX_FAILED_CONNECTIONS = 2
PROGRAM_EVENTS = {"subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.system"}


def refuse_programs(event: str, _arguments: tuple[Any, ...]) -> None:
    if event in PROGRAM_EVENTS:
        raise PermissionError("no program may run while packages are downloaded")


def refuse_urls() -> None:
    initialise = InstallRequirement.__init__

    def checked(self: Any, req: Any, *arguments: Any, **options: Any) -> None:
        if req is not None and req.url:
            raise InstallationError(
                f"A package asks for {req.name} by a URL. Packages come only from this "
                "cluster's own index, or from uploaded wheels."
            )
        initialise(self, req, *arguments, **options)

    setattr(InstallRequirement, "__init__", checked)


def give_up_on_unreachable_hosts() -> None:
    """pip would otherwise wait for its timeout six times, for each package."""
    connect: Any = connection.create_connection
    failures: collections.Counter[tuple[str, int]] = collections.Counter()

    def impatient(address: tuple[str, int], timeout: float, *arguments: Any, **options: Any) -> Any:
        try:
            connected = connect(address, CONNECT_TIMEOUT_S, *arguments, **options)
        except OSError as error:
            failures[address] += 1
            if failures[address] < MAX_FAILED_CONNECTIONS:
                raise
            print(f"Cannot connect to {address[0]}: {error}", flush=True)
            os._exit(INDEX_UNREACHABLE)
        failures[address] = 0
        connected.settimeout(timeout)
        return connected

    setattr(connection, "create_connection", impatient)


def evaluate_markers_for(version: str) -> None:
    """--python-version chooses the wheels, but markers would still describe this Python."""
    described = dict(
        markers.default_environment(),
        python_version=".".join(version.split(".")[:2]),
        python_full_version=version,
        implementation_version=version,
    )
    setattr(markers, "default_environment", lambda: dict(described))


refuse_urls()
give_up_on_unreachable_hosts()
if "SKEP_PYTHON_VERSION" in os.environ:
    evaluate_markers_for(os.environ["SKEP_PYTHON_VERSION"])
sys.addaudithook(refuse_programs)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
