"""Commands that run, and what their results say."""

import asyncio
import math
import os
import re
import subprocess
from datetime import timedelta
from pathlib import Path

from support import BINARY, Case

from confine_sandbox import Policy, available, run, run_async


class RunTest(Case):
    def test_a_write_needs_a_grant(self) -> None:
        self.assertTrue(available())
        for backend in ("namespace", "landlock"):
            with self.subTest(backend):
                self.need(backend)
                target = self.outside / backend
                result = run(["touch", target], root=self.root, backend=backend)
                self.assertEqual((result.status, result.denied, result.backend), ("blocked", True, backend))
                self.assertIn(("write", str(target)), [(each.op, each.target) for each in result.denials])
                self.assertFalse(target.exists())
                result = run(["touch", target], root=self.root, backend=backend, write=[self.outside])
                self.assertEqual((result.status, result.reason, result.denials), ("ok", None, ()))
                self.assertTrue(target.exists())

    def test_no_backend_runs_nothing(self) -> None:
        result = run(["touch", "ran"], root=self.root, backend="disabled")
        self.assert_failed(result, "disabled", "unavailable")

    def test_streams_are_exact(self) -> None:
        for data in (bytes(range(256)), "é\0\u202e\r\n\ufffd😀".encode(), b""):
            result = run(["sh", "-c", "cat >copy; cat copy; cat copy >&2"], root=self.root, stdin=data)
            self.assertEqual((result.stdout, result.stderr), (data, data))
        self.assertEqual(run(["cat"], root=self.root, stdin="é").stdout, "é".encode())
        self.assertEqual(run(["cat"], root=self.root, stdin=memoryview(b"abcd")[::2]).stdout, b"ac")

    def test_endings(self) -> None:
        result = run(["sh", "-c", "exit 125"], root=self.root)
        self.assertEqual((result.status, result.exit_code, result.signal, result.started), ("nonzero", 125, None, True))
        self.assertGreater(result.usage.peak_memory_bytes, 0)
        result = run(["sh", "-c", "kill -KILL $$"], root=self.root)
        self.assertEqual((result.status, result.exit_code, result.signal), ("nonzero", None, "SIGKILL"))
        self.assert_failed(run(["no-such-program"], root=self.root), "error", "not-found")

    def test_timeout_is_in_seconds(self) -> None:
        for timeout in (0.1, timedelta(milliseconds=100), "100ms"):
            result = run(["sleep", "10"], root=self.root, timeout=timeout)
            self.assertEqual((result.status, result.timed_out), ("timeout", True), result)
        for timeout in (20, 20 / 3, math.inf, None):
            self.assertEqual(run(["sleep", "0.1"], root=self.root, timeout=timeout).status, "ok")

    def test_values_of_each_kind(self) -> None:
        (self.root / "sub").mkdir()
        result = run(
            (b"sh", "-c", 'echo "$A $B $C ${D-unset} ${PWD##*/} $(ulimit -n)"'),
            root=os.fsencode(self.root),
            dir=Path("sub"),
            env={"A": "é", "B": 1, "C": Path("/x"), "D": None},
            write={self.outside},
            max_open_files=99,
            max_memory=1e9,
            allow_network=False,
            hide=None,
        )
        self.assertEqual(result.stdout.decode(), "é 1 /x unset sub 99\n", result)

    def test_a_descriptor_is_passed(self) -> None:
        reader, writer = os.pipe()
        with open(reader, "rb") as pipe:
            with open(writer, "wb"):
                result = run(["bash", "-c", f"echo hello >&{writer}"], root=self.root, pass_fd=writer)
            self.assertEqual((result.status, pipe.read()), ("ok", b"hello\n"), result)

    def test_large_output(self) -> None:
        size = 100_000_000
        args = ["sh", "-c", f"head -c {size} /dev/zero | tr '\\0' x"]
        result = run(args, root=self.root)
        self.assertEqual((result.status, result.truncated), ("ok", True))
        result = run(args, root=self.root, max_output=size)
        self.assertEqual((result.status, result.truncated, result.stdout.count(b"x")), ("ok", False, size))

    def test_large_input_that_is_not_read(self) -> None:
        self.assertEqual(run(["true"], root=self.root, stdin=bytes(20 << 20)).status, "ok")

    def test_async_runs_do_not_queue(self) -> None:
        # Each waits for all the others, and there are more than the loop's own pool would take here.
        count = min(32, (os.cpu_count() or 1) + 4) + 1
        script = f'touch "$0"; until [ "$(ls | wc -l)" = {count} ]; do sleep 0.05; done; echo "$0"'

        async def together() -> list[bytes]:
            runs = [run_async(["sh", "-c", script, str(i)], root=self.root, timeout=20) for i in range(count)]
            return [result.stdout for result in await asyncio.gather(*runs)]

        self.assertEqual(asyncio.run(together()), [b"%d\n" % i for i in range(count)])

    def test_the_options_are_the_binary_s_flags(self) -> None:
        usage = subprocess.run([BINARY, "run", "--help"], capture_output=True, text=True, check=True).stdout
        flags = {flag.replace("-", "_") for flag in re.findall(r"^ {6}--([a-z-]+)", usage, re.MULTILINE)}
        self.assertEqual(set(Policy.__annotations__), flags - {"root", "timeout", "json", "request"})
