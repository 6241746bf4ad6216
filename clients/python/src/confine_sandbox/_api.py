"""The functions that the package exports."""

from __future__ import annotations

import contextlib
import functools
import json
import subprocess
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec

from . import _binary, _process
from ._request import Duration, Input, InvalidError, Policy, Text, encode
from ._result import Reason, Result, describe, failure

if TYPE_CHECKING:
    from asyncio import Future

    from typing_extensions import Unpack

_P = ParamSpec("_P")
_DOCTOR_TIMEOUT = 30


def _refusal(error: Exception) -> Result:
    # Process.run answers for all that follows confine's start, so nothing has run.
    if isinstance(error, InvalidError):
        return failure("error", Reason("invalid", str(error)))
    if isinstance(error, TypeError | ValueError):
        return failure("error", Reason("invalid", describe(error)))
    return failure("error", Reason("internal", describe(error)))


def _never_raises(function: Callable[_P, Result]) -> Callable[_P, Result]:
    """Make a result even of a call that does not fit the signature, which type checkers still see."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            return _refusal(error)

    return wrapper


def _never_raises_async(
    function: Callable[_P, Coroutine[Any, Any, Result]],
) -> Callable[_P, Coroutine[Any, Any, Result]]:
    @functools.wraps(function)
    async def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> Result:
        try:
            return await function(*args, **kwargs)
        except Exception as error:
            return _refusal(error)

    return wrapper


def available() -> bool:
    """Report whether a command has just run through one of confine's backends. ``run`` does not need it first."""
    try:
        binary = _binary.find()
        if binary is None:
            return False
        doctor = subprocess.run(
            [binary, "doctor", "--json"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_DOCTOR_TIMEOUT
        )
        return doctor.returncode == 0 and json.loads(doctor.stdout)["backend"] in ("namespace", "landlock", "userspace")
    except Exception:
        return False


@_never_raises
def run(
    args: Sequence[Text],
    *,
    root: Text,
    stdin: Input | None = None,
    timeout: Duration | None = None,
    **policy: Unpack[Policy],
) -> Result:
    """Run ``args`` confined to the folder ``root``, or not at all. Every failure is a ``Result``.

    ``timeout`` is in seconds: ``None`` leaves confine's default, and ``math.inf`` lifts it.
    KeyboardInterrupt kills the whole tree before it reaches the caller.
    """
    return _process.Process(encode(args, root, stdin, timeout, policy)).run()


@_never_raises_async
async def run_async(
    args: Sequence[Text],
    *,
    root: Text,
    stdin: Input | None = None,
    timeout: Duration | None = None,
    **policy: Unpack[Policy],
) -> Result:
    """As ``run``. Cancelling the task kills the whole tree before CancelledError reaches the caller."""
    # Importing these takes longer than a run, and callers of run alone need neither.
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    process = _process.Process(encode(args, root, stdin, timeout, policy))
    # In the loop's own small pool, long runs would hold up each other and the caller's name look-ups.
    thread = ThreadPoolExecutor(1, "confine")
    result = asyncio.get_running_loop().run_in_executor(thread, process.run)
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        for force in (False, True):
            process.cancel(force=force)
            await _outlast(result)
        raise


async def _outlast(result: Future[Result]) -> None:
    """Wait out the grace period for ``result``, however often the task is cancelled again."""
    import asyncio

    deadline = time.monotonic() + _process.GRACE
    while not result.done() and (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([result], timeout=left)
