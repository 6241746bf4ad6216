"""One process of confine, from its start to its result."""

import contextlib
import errno
import subprocess
import threading
import time

from . import _binary
from ._request import Request
from ._result import Reason, Result, describe, failure, parse

# On SIGTERM confine kills the tree and then clears up. After this many seconds it is killed itself.
GRACE = 5.0

_NO_BINARY = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENOEXEC, errno.ELOOP, errno.ENAMETOOLONG)
_INSTALL = "install a wheel that carries confine, put confine on PATH, or set CONFINE_BIN to its path"


class Process:
    """One thread calls ``run``. Any other may call ``cancel``, at any time."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._lock = threading.Lock()
        self._canceled = False
        self._child: subprocess.Popen[bytes] | None = None

    def run(self) -> Result:
        """Return the result. KeyboardInterrupt and its like pass, but only once the run is over."""
        try:
            child = self._start()
            if isinstance(child, Result):
                return child
            output, complaint = child.communicate(self._request.body)
            return _conclude(output, complaint, child.returncode)
        except BaseException as error:
            if self._child is None:
                raise
            _stop(self._child)
            if not isinstance(error, Exception):
                raise
            return failure("error", Reason("internal", f"wait for confine: {describe(error)}"), started=True)

    def cancel(self, *, force: bool = False) -> None:
        """Tell confine to end the run, or with ``force`` kill confine. It does not wait."""
        with self._lock:
            self._canceled = True
            if self._child is None:
                return
            if force:
                self._child.kill()
            else:
                self._child.terminate()

    def _start(self) -> subprocess.Popen[bytes] | Result:
        binary = _binary.find()
        if binary is None:
            return failure("disabled", Reason("unavailable", "there is no confine binary", _INSTALL))
        with self._lock:
            if self._canceled:
                return failure("error", Reason("canceled", "the run was canceled before it began"))
            try:
                self._child = subprocess.Popen(
                    [binary, "run", "--request", "-"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=self._request.descriptors,
                )
            except OSError as error:
                message = f"start {binary!r}: {error.strerror}"
                if error.errno in _NO_BINARY:
                    return failure("disabled", Reason("unavailable", message, _INSTALL))
                return failure("error", Reason("setup", message))
            return self._child


def _conclude(output: bytes, complaint: bytes, status: int) -> Result:
    try:
        result = parse(output)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        fault = f"gave no result ({describe(error)[:200]})"
    else:
        if result.status != "ok" or status == 0:
            return result
        fault = 'had printed "ok"'
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
    said = f": {complaint[:500].decode(errors='replace').strip()!r}" if complaint else ""
    return failure("error", Reason("internal", f"confine {ending} and {fault}{said}"), started=True)


def _stop(child: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + GRACE
    while child.returncode is None:
        # The caller is about to get the first interruption, so another changes nothing.
        with contextlib.suppress(KeyboardInterrupt):
            child.terminate()
            try:
                # confine cannot exit until its result has been read.
                child.communicate(timeout=max(0, deadline - time.monotonic()))
            except Exception:
                child.kill()
                child.wait()
    for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
        pipe.close()
