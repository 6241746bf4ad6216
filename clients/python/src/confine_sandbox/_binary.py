"""Finds the confine binary."""

import os
import shutil

_PACKAGED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "confine")


def find() -> str | None:
    """Return the absolute path in ``CONFINE_BIN``, in this package or on ``PATH``."""
    if chosen := os.environ.get("CONFINE_BIN"):
        return os.path.abspath(chosen)
    if os.path.exists(_PACKAGED):
        return _PACKAGED
    # Through a relative entry, an untrusted working folder could supply the binary.
    folders = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return shutil.which("confine", path=folders)
