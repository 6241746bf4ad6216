"""What the tests share. They run the binary that CONFINE_BIN names."""

import fcntl
import os
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import confine_sandbox
from confine_sandbox import Result

BINARY = os.path.abspath(os.environ["CONFINE_BIN"])

# The lock is held by a process in a session of its own that ignores every polite signal.
STUBBORN = ["sh", "-c", "trap '' TERM INT HUP; setsid flock lock sh -c 'touch held; sleep 20' & wait"]


class Case(unittest.TestCase):
    """Gives each test a root, a folder outside it, and a home of its own."""

    def setUp(self) -> None:
        work = tempfile.TemporaryDirectory()
        self.addCleanup(work.cleanup)
        self.work = Path(work.name).resolve()
        self.root, self.outside, home = (self.work / name for name in ("root", "outside", "home"))
        for folder in (self.root, self.outside, home):
            folder.mkdir()
        self.required = os.environ.get("CONFINE_REQUIRE", "").split(",")
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), "CONFINE_BIN": BINARY}
        patch = mock.patch.dict(os.environ, environment, clear=True)
        patch.start()
        self.addCleanup(patch.stop)
        # A command that wrongly ran in the working folder would leave its mark here.
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.outside)

    def need(self, backend: confine_sandbox.Backend) -> None:
        result = confine_sandbox.run(["true"], root=self.root, backend=backend)
        if result.status != "ok" and backend not in self.required:
            self.skipTest(f"SKIPPED, NOT PASSED: {backend}: {result.reason}")

    def script(self, body: str, path: Path | None = None) -> Path:
        """Write a stand-in for a broken binary."""
        path = path or self.work / "broken"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def assert_failed(self, result: Result, status: str, code: str, message: str = "") -> None:
        assert result.reason is not None, result
        self.assertEqual((result.status, result.reason.code), (status, code), result)
        self.assertIn(message, result.reason.message)
        self.assertEqual(list(self.work.rglob("ran")), [])

    def wait_for(self, mark: str) -> None:
        deadline = time.monotonic() + 15
        while not (self.root / mark).exists():
            self.assertLess(time.monotonic(), deadline, f"{mark} never appeared")
            time.sleep(0.005)
        (self.root / mark).unlink()

    def tree_is_alive(self) -> bool:
        with open(self.root / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False
