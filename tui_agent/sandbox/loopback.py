"""Lets a new bubblewrap sandbox start on the loopback of one that is running.

A sandbox is replaced when a secret or a repository appears. The servers in the old one must stay
within reach, so the new one joins its network namespace. bubblewrap cannot, but `nsenter` can.
"""

import contextlib
import fcntl
import os
from typing import Self

from tui_agent.base import programs

_NS_GET_USERNS = 0xB701  # see ioctl_ns(2)


class Loopback:
    """A network namespace, and the user namespace that owns it. Both last until `close`."""

    def __init__(self, network: int, owner: int) -> None:
        self._network = network
        self._owner = owner

    @classmethod
    def of(cls, process: int) -> Self | None:
        """Gives a sandboxed process's loopback, or None if it cannot be entered. It blocks."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            network = os.open(f"/proc/{process}/ns/net", os.O_RDONLY)
            undo.callback(os.close, network)
            if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
                return None
            owner = fcntl.ioctl(network, _NS_GET_USERNS)
            undo.callback(os.close, owner)
            loopback = cls(network, owner)
            trial = [programs.find("bwrap") or "/usr/bin/bwrap", "--unshare-user"]
            trial += "--unshare-pid --ro-bind / / --dev /dev --proc /proc true".split()
            if programs.complaint_of([*loopback.entrance, *trial]) is None:
                undo.pop_all()
                return loopback
        return None

    @property
    def entrance(self) -> list[str]:
        """The words that run a command there. If they cannot, they run nothing."""
        descriptors = f"/proc/{os.getpid()}/fd"
        return [
            programs.find("nsenter") or "/usr/bin/nsenter",
            f"--user={descriptors}/{self._owner}",
            f"--net={descriptors}/{self._network}",
            "--preserve-credentials",
            "--",
        ]

    def close(self) -> None:
        os.close(self._network)
        os.close(self._owner)
