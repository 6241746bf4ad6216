"""Bad arguments give a result, and run nothing."""

import asyncio
import itertools
import math
import os
from pathlib import Path
from typing import NoReturn

from support import Case

from confine_sandbox import run, run_async

TOUCH = ["touch", "ran"]


class UnprintableError(Exception):
    def __str__(self) -> NoReturn:
        raise self


class BrokenPath:
    def __fspath__(self) -> NoReturn:
        raise UnprintableError


class InvalidTest(Case):
    def refused(self, message: str, /, *args: object, **options: object) -> None:
        for result in (run(*args, **options), asyncio.run(run_async(*args, **options))):
            self.assert_failed(result, "error", "invalid", message)
            self.assertFalse(result.started)
            self.assertIn(message.encode(), result.stderr)

    def test_the_good_call_leaves_its_mark(self) -> None:
        self.assertEqual(run(TOUCH, root=self.root).status, "ok")
        self.assertTrue((self.root / "ran").exists())

    def test_root_has_no_default(self) -> None:
        self.refused("root", TOUCH)
        for root in (None, "", b"", 0, False, [self.root], BrokenPath(), "a\0b", "\udc80", self.work / "missing"):
            with self.subTest(root=root):
                self.refused("root", TOUCH, root=root)

    def test_an_empty_path_is_not_the_current_folder(self) -> None:
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.root)
        self.refused("empty Path", TOUCH, root=Path(""))
        self.assertEqual(run(TOUCH, root=".").status, "ok")
        self.assertTrue((self.root / "ran").exists())

    def test_calls_that_do_not_fit(self) -> None:
        self.refused("args", root=self.root)
        self.refused("positional", TOUCH, self.root)
        self.refused("args", TOUCH, args=TOUCH, root=self.root)

    def test_args(self) -> None:
        whole = (None, "touch ran", b"touch ran", self.root, 1, {"true"}, {"true": 1}, itertools.repeat("true"))
        parts = (None, 1, ["x"], object(), BrokenPath(), "a\0b", "\ud800", "\udcff", b"\xff")
        for args in (*whole, *([*TOUCH, part] for part in parts)):
            with self.subTest(args=args):
                self.refused("args", args, root=self.root)
        self.refused("", [], root=self.root)

    def test_limits(self) -> None:
        for name in ("timeout", "max_cpu", "max_memory", "max_procs", "max_output"):
            for value in (math.nan, -math.inf, -1, 0, True, 1e-12, 10**400, 10**5000, "soon", [1], object()):
                with self.subTest(name=name, kind=type(value)):
                    self.refused("", TOUCH, root=self.root, **{name: value})

    def test_unknown_options(self) -> None:
        self.refused("did you mean 'max_memory'", TOUCH, root=self.root, max_memroy="1G")
        for name in ("cwd", "allowNetwork", "allow-network", "version", "stdinBase64", "function", "self", ""):
            for value in (1, None):
                with self.subTest(name=name, value=value):
                    self.refused("unknown option", TOUCH, root=self.root, **{name: value})

    def test_values(self) -> None:
        cycle: list[object] = []
        cycle.append(cycle)
        for name, values in {
            "hide": (cycle, object(), [None], {"a": "b"}, 1, math.inf),
            "env": ({1: "a"}, {"A": object()}, {"A": "\0"}, {"A=B": "c"}),
            "allow_network": ("maybe", [], 2),
            "stdin": (1, ["a"], "\ud800", object(), bytes((192 << 20) + 1)),
            "pass_fd": (1, -1, "3", 10**30),
        }.items():
            for number, value in enumerate(values):
                with self.subTest(name=name, number=number):
                    self.refused(name.split("_")[0], TOUCH, root=self.root, **{name: value})

    def test_a_closed_descriptor_never_becomes_one_of_confine_s_pipes(self) -> None:
        closed = [os.open(os.devnull, os.O_RDONLY) for _ in range(4)]
        for number in closed:
            os.close(number)
        for number in closed:
            self.assert_failed(run(TOUCH, root=self.root, pass_fd=number), "error", "invalid", "Bad file descriptor")
