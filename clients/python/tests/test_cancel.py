"""The tree is dead by the time that the caller hears of a cancellation."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn
from unittest import mock

from support import STUBBORN, Case

from confine_sandbox import Result, run, run_async

HOLD_LOCK = "exec 9>../root/lock; flock 9"
DEAF = f"trap '' TERM; {HOLD_LOCK}; touch ../root/held; exec sleep 20"
SLOW = f"""
trap 'trap "" TERM; touch ../root/stopping; sleep 0.5; touch ../root/tidy; exit' TERM
{HOLD_LOCK}; touch ../root/held
for i in $(seq 999); do sleep 0.02; done
"""


class CancelTest(Case):
    def cancel(self, *, again: bool = False, **policy: object) -> None:
        async def scenario() -> None:
            task = asyncio.create_task(run_async(STUBBORN, root=self.root, **policy))
            await asyncio.to_thread(self.wait_for, "held")
            self.assertTrue(self.tree_is_alive())
            began = time.monotonic()
            task.cancel()
            while again and not task.done():
                await asyncio.sleep(0.01)
                task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            self.assertFalse(self.tree_is_alive())
            self.assertLess(time.monotonic() - began, 4)

        asyncio.run(scenario())

    def signal_during_run(self, error: type[BaseException], *, again: bool = False, **policy: object) -> Result:
        def handler(*_: object) -> NoReturn:
            raise error

        def send() -> float:
            self.wait_for("held")
            self.assertTrue(self.tree_is_alive())
            # Only Python gets it, as from "kill -INT". A terminal would tell confine too.
            signal.pthread_kill(main, signal.SIGINT)
            if again:
                self.wait_for("stopping")
                signal.pthread_kill(main, signal.SIGINT)
            return time.monotonic()

        main = threading.get_ident()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(send)
            try:
                return run(STUBBORN, root=self.root, **policy)
            finally:
                self.assertFalse(self.tree_is_alive())
                self.assertLess(time.monotonic() - sent.result(), 4)

    def test_both_backends(self) -> None:
        for backend in ("namespace", "landlock"):
            with self.subTest(backend):
                self.need(backend)
                self.cancel(backend=backend)
                with self.assertRaises(KeyboardInterrupt):
                    self.signal_during_run(KeyboardInterrupt, backend=backend)

    def test_other_exceptions_from_a_signal_s_handler(self) -> None:
        with self.assertRaises(SystemExit):
            self.signal_during_run(SystemExit)
        result = self.signal_during_run(TimeoutError)
        self.assert_failed(result, "error", "internal", "TimeoutError")
        self.assertTrue(result.started)

    def test_a_second_cancellation_does_not_cut_the_wait_short(self) -> None:
        os.environ["CONFINE_BIN"] = str(self.script(SLOW))
        with self.assertRaises(KeyboardInterrupt):
            self.signal_during_run(KeyboardInterrupt, again=True)
        self.assertTrue((self.root / "tidy").exists())
        (self.root / "tidy").unlink()
        self.cancel(again=True)
        self.assertTrue((self.root / "tidy").exists())

    def test_a_binary_that_does_not_stop_is_killed(self) -> None:
        os.environ["CONFINE_BIN"] = str(self.script(DEAF))
        with mock.patch("confine_sandbox._process.GRACE", 0.5):
            self.cancel()
            with self.assertRaises(KeyboardInterrupt):
                self.signal_during_run(KeyboardInterrupt)

    def test_cancelling_at_any_moment_of_the_start(self) -> None:
        async def scenario() -> None:
            for delay in range(30):
                task = asyncio.create_task(run_async(STUBBORN, root=self.root))
                await asyncio.sleep(delay / 1000)
                began = time.monotonic()
                task.cancel()
                with self.assertRaises(asyncio.CancelledError):
                    await task
                self.assertFalse(self.tree_is_alive())
                self.assertLess(time.monotonic() - began, 4)

        (self.root / "lock").touch()
        asyncio.run(scenario())
