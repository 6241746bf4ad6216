"""Which binary is used, and what a missing or broken one gives."""

import asyncio
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from support import BINARY, Case

import confine_sandbox
from confine_sandbox import available, run, run_async

TOUCH = ["touch", "ran"]


class BinaryTest(Case):
    def fails(self, status: str, code: str, message: str, *, started: bool) -> None:
        # The input is larger than a pipe, so a binary that does not read it breaks the pipe.
        options = {"root": self.root, "stdin": bytes(1 << 20)}
        for result in (run(TOUCH, **options), asyncio.run(run_async(TOUCH, **options))):
            self.assert_failed(result, status, code, message)
            self.assertEqual(result.started, started)
        self.assertFalse(available())

    def test_the_order_of_the_search(self) -> None:
        package = self.outside / "confine_sandbox"
        shutil.copytree(Path(confine_sandbox.__file__).parent, package, ignore=shutil.ignore_patterns("bin"))

        def used(**environment: str) -> str:
            code = "import confine_sandbox as c; print(c.run(['true'], root='.').reason.message)"
            environment["PATH"] = str(self.work / "path")
            return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)

        self.assertIn("there is no confine binary", used())
        self.script("echo from-path >&2", self.work / "path/confine")
        self.assertIn("from-path", used())
        self.script("echo from-package >&2", package / "bin/confine")
        self.assertIn("from-package", used())
        self.assertIn("from-variable", used(CONFINE_BIN=str(self.script("echo from-variable >&2"))))

    def test_the_working_folder_is_not_searched(self) -> None:
        del os.environ["CONFINE_BIN"]
        self.script(": >ran", self.outside / "confine")
        for path in (".", "", ":", "../outside"):
            os.environ["PATH"] = path
            self.fails("disabled", "unavailable", "there is no confine binary", started=False)
        os.environ["PATH"] = str(self.outside)
        run(["true"], root=self.root)
        self.assertTrue((self.outside / "ran").exists())

    def test_a_wrong_variable_is_not_passed_over(self) -> None:
        (self.work / "confine").symlink_to(BINARY)
        os.environ["PATH"] = str(self.work)
        (self.work / "plain").touch()
        (self.work / "empty").touch(0o755)
        for name in ("missing", "plain", "empty", "root"):
            os.environ["CONFINE_BIN"] = str(self.work / name)
            self.fails("disabled", "unavailable", name, started=False)

    def test_a_shortage_is_an_error(self) -> None:
        with mock.patch("os.pipe", side_effect=OSError(errno.EMFILE, "no descriptors")):
            self.fails("error", "setup", "no descriptors", started=False)

    def test_crashes_and_rubbish(self) -> None:
        ok = subprocess.check_output([BINARY, "run", "--json", "--root", self.root, "true"], text=True)
        os.environ["CONFINE_BIN"] = str(self.script("cat ../output"))
        output = self.work / "output"
        output.write_text(ok)
        self.assertEqual(run(TOUCH, root=self.root).status, "ok")

        changed = [
            ok.replace('"version":1', '"version":2'),
            ok.replace('"status":"ok"', '"status":"fine"'),
            ok.replace('"denied":false', '"denied":"no"'),
            ok.replace('"denials":[]', '"denials":[1]'),
            ok.replace('"stdout":""', '"stdoutBase64":"!"'),
        ]
        for text in ("", "hello", "\xff\xfe\xfd", "null", "[]", "[" * 100_000, '{"status":"ok"}', ok[:-9], ok * 2):
            with self.subTest(text[:20]):
                output.write_text(text, "latin-1")
                self.fails("error", "internal", "gave no result", started=True)
        for number, text in enumerate(changed):
            with self.subTest(number):
                output.write_text(text)
                self.assert_failed(run(TOUCH, root=self.root), "error", "internal", "gave no result")

        output.write_text(ok)
        self.script("cat ../output; kill -KILL $$")
        self.fails("error", "internal", "killed by signal 9", started=True)
        self.script("echo panic >&2; exit 2")
        self.fails("error", "internal", "panic", started=True)
