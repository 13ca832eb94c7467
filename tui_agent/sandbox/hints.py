"""Tells the model when a failure looks like the sandbox's doing, and what to do about it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tui_agent.base.paths import real, within
from tui_agent.sandbox.guarantees import BUBBLEWRAP, Guarantees
from tui_agent.sandbox.layout import Layout
from tui_agent.sandbox.path_policy import SHARED_TEMPORARY, runtime_folders

_READ_ONLY = re.compile(r"(?i:read-only file system)|EROFS|Device or resource busy")
# These are Landlock's words.
_DENIED = re.compile(r"[Pp]ermission denied|EACCES|Invalid cross-device link")
_NO_NETWORK = re.compile(
    r"(?i:network is unreachable|temporary failure in name resolution|name or service not known"
    r"|no such host|could not resolve (?:host|proxy)|connection refused|couldn't connect"
    r"|failed to connect(?! to (?:the )?bus))"
    r"|\b(?:EAI_AGAIN|ENETUNREACH|ENOTFOUND|ECONNREFUSED|UnknownHostException)\b"
    r"|\(from versions: none\)"
)
_SOCKET_CALL = re.compile(r"\b(?:socket|bind|listen|connect|urlopen)")
_HIDDEN = re.compile(r"docker\.sock|Docker daemon|authentication agent|\.ssh/|\.aws/|\.gnupg")
_SIGNING = re.compile(r"failed to sign|cannot run gpg|Couldn't load public key|signing failed")
_CREDENTIAL = re.compile(
    r"(?m)could not read (?:Username|Password)|Authentication failed for|\(publickey"
    r"|Host key verification failed|^Username for '"
)
_GIT_LOCK = re.compile(r"Unable to create '[^']*\.lock'|cannot lock ref")
_NO_GPU = re.compile(r"NVIDIA driver|CUDA-capable device|CUDA GPUs|CUDA_ERROR_NO_DEVICE|HIP GPUs")
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_USUAL_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts|fd|shm|std\w+)(/|$)")
_PATH = re.compile(r"(?<![\w.~-])/[\w.@+-][\w.@+/-]*")
_MOST_PATHS = 40


def denial_hint(
    output: str, confinement: str, in_script: bool = False, sandbox: Guarantees = BUBBLEWRAP
) -> str | None:
    """Gives a note for the model, if the words of a failure point at the sandbox."""
    if confinement == "none":
        return None
    retry = "use exec_command" if in_script else "run it again"
    unconfined = f'{retry} with escalate="full"'
    if _SIGNING.search(output):
        return f"the sandbox hides the user's signing key and its agent; {unconfined}"
    if _CREDENTIAL.search(output):
        return f"the sandbox hides the user's credentials; {unconfined}"
    if "ERR_PNPM_UNEXPECTED_STORE" in output:
        return (
            f"the sandbox has a pnpm store of its own, and this project uses another; {unconfined}"
        )
    denied = not sandbox.private_loopback and _DENIED.search(output)
    no_write = denied or _READ_ONLY.search(output)
    if no_write and confinement == "read-only":
        return (
            "this looks like the sandbox: it is read-only in plan mode, "
            "where escalate is refused too"
        )
    if denied and confinement != "network" and _SOCKET_CALL.search(output):
        return (
            f'this sandbox has no sockets of its own; {retry} with escalate="network", '
            'or with "full" for a Unix socket'
        )
    if no_write and _GIT_LOCK.search(output) and sandbox.shields_git:
        return (
            "the sandbox guards .git; give plain git work (add, commit, stash, switch, merge) "
            f"a command of its own, with no variable or redirection, or else {unconfined}"
        )
    if denied:
        return (
            "this may be the sandbox, which guards all outside the workspace, /tmp too "
            f"(use $TMPDIR); {unconfined}"
        )
    if no_write or _HIDDEN.search(output):
        return (
            "this looks like the sandbox, which guards .git and all outside the workspace; "
            f"{unconfined}"
        )
    if confinement != "network" and _NO_NETWORK.search(output):
        return (
            "this may be the sandbox, whose only network is its proxy and sandbox.host_ports; "
            f'{retry} with escalate="network"'
        )
    return None


def missing_hint(text: str, layout: Layout, sandbox: Guarantees) -> str | None:
    """Gives a note if a failed command or its output names a file that only the user can see."""
    paths = layout.paths
    named = list(_named_paths(text))
    if _NO_GPU.search(text):
        named += map(Path, _GPU_DEVICES)
    is_refused = _READ_ONLY.search(text) or _DENIED.search(text) or tells_of_a_missing_file(text)
    for path in named:
        if is_refused and (hint := _closed_folder_hint(path, text, layout)):
            return hint
        if not os.path.exists(path) or within(real(path), paths.writable):
            continue
        if path.is_relative_to("/dev"):
            if not _USUAL_DEVICES.match(str(path)) and not within(path, layout.device_files):
                return f"the sandbox hides {path}; the user can pass it in with sandbox.devices"
        elif path.is_socket() and not sandbox.private_loopback:
            return f'this sandbox has no Unix sockets such as {path}; use escalate="full"'
        elif path.is_socket() and _is_covered(path, layout):
            return (
                f"the sandbox hides the socket {path}; the user can add its folder to "
                'sandbox.writable, or use escalate="full"'
            )
        elif paths.is_private_temporary(path) and not os.path.lexists(_private(path, layout)):
            return (
                f"{path} is in the user's /tmp, and the sandbox has its own; "
                'read it with read_file, or use escalate="full"'
            )
    return None


def _closed_folder_hint(path: Path, text: str, layout: Layout) -> str | None:
    """Gives a note if `path` lies in a worktree's main checkout, or in a folder that is covered."""
    paths = layout.paths
    target = real(path)
    if within(target, paths.writable):
        return None
    checkout = paths.repository.survey().at(paths.workspace)
    if checkout and checkout.is_linked and checkout.common_dir.name == ".git":
        main = checkout.common_dir.parent
        is_shared = within(target, [checkout.common_dir]) and target.name != "index.lock"
        is_ours = is_shared or within(target, [checkout.git_dir])
        is_unseen = paths.is_private_temporary(main)
        is_write = _READ_ONLY.search(text) or _DENIED.search(text)
        if within(target, [main]) and not is_ours and (is_write or is_unseen):
            return (
                f"{main} is the main checkout, which the sandbox keeps this worktree from "
                f"changing; make the change in {paths.workspace}"
            )
    is_covered = within(target.parent.parent, runtime_folders()) and os.path.isdir(target.parent)
    if is_covered and not os.path.exists(target):
        return (
            f"the sandbox covers {path.parent}; have the program keep its sockets in $TMPDIR, "
            "or the user can add that folder to sandbox.writable"
        )
    return None


def tells_of_a_missing_file(output: str) -> bool:
    return "No such file or directory" in output


def names_private_temporary(command: str, layout: Layout) -> bool:
    """Whether `command` names a file that is in the sandbox's /tmp and not in the user's."""
    return any(
        layout.paths.is_private_temporary(path) and os.path.lexists(_private(path, layout))
        for path in _named_paths(command)
        if path != SHARED_TEMPORARY
    )


def _named_paths(text: str) -> Iterator[Path]:
    names = dict.fromkeys(name.rstrip(".") for name in _PATH.findall(text))
    yield from map(Path, list(names)[:_MOST_PATHS])


def _is_covered(path: Path, layout: Layout) -> bool:
    return within(real(path), runtime_folders()) or layout.paths.is_private_temporary(path)


def _private(path: Path, layout: Layout) -> Path:
    return layout.paths.temporary / path.relative_to(SHARED_TEMPORARY)
