"""The list of running hosts."""

import contextlib
import fcntl
import json
import os

from tui_agent.base.locks import RunFolder
from tui_agent.host import registry
from tui_agent.host.registry import HostRecord, Registration


def test_a_record_of_another_version_is_read():
    with contextlib.closing(Registration()) as own:
        record = {"name": own.name, "conversation": "0123abcd", "added_later": True}
        (registry.hosts_folder() / own.name / "host.json").write_text(json.dumps(record))
        assert registry.running() == [HostRecord(own.name, conversation="0123abcd")]


def test_a_state_folder_with_a_long_path_works(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ("deep" * 50)))
    with contextlib.closing(Registration()) as own, registry.connect(HostRecord(own.name)):
        connection, _ = own.listener.accept()
        with connection:
            assert registry.peer_of(connection) == (os.getuid(), os.getpid())


def test_a_host_that_is_only_starting_is_left_alone():
    with contextlib.closing(Registration()) as own:
        assert registry.running() == []
        assert (registry.hosts_folder() / own.name / "socket").is_socket()


def test_the_folders_of_another_machines_host_are_left_alone():
    with contextlib.closing(Registration()) as other:
        other.publish(HostRecord(other.name))
        run = RunFolder()
        for lock in (other._lock, run._lock):  # on NFS, other machines see no folder's lock
            fcntl.flock(lock, fcntl.LOCK_UN)
        assert registry.running() == []
        run.remove_abandoned()
        assert (registry.hosts_folder() / other.name / "socket").is_socket()
        assert run.logs.is_dir()
        run.remove()
