"""Finds a server's ranks, and stands two network namespaces in for two hosts."""

import contextlib
import ctypes
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support.server import wait_until

MPIRUN = "mpirun.mpich"
# Reserved for documentation, and only ever given to links inside the namespaces.
ADDRESSES = ("192.0.2.1", "192.0.2.2")
_CLONE_NEWNET = 0x40000000
# MPI looks for interfaces in /sys, so each host mounts its own.
_NAMESPACES = ("--net", "--uts", "--mount")


def processes_of(server):
    first = psutil.Process(server.process.pid)
    return [first, *first.children(recursive=True)]


def ranks_of(server):
    """The processes that hold a shard, by rank."""

    def rank_of(process):
        return int(process.environ().get("PMI_RANK", process.name().partition("-rank")[2] or 0))

    return sorted((p for p in processes_of(server) if p.name().startswith("octavo")), key=rank_of)


def is_gone(process):
    """An orphan stays a zombie for as long as process 1 likes."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def all_must_end(processes):
    """Waits for them after the block. If the test fails, none outlives it."""
    try:
        yield
        wait_until(lambda: all(map(is_gone, processes)))
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _on(host):
    return ["nsenter", f"--target={host}", *_NAMESPACES]


def _ip(host, *words):
    command = [*_on(host), "ip", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@dataclass
class TwoHosts:
    # The id of a process on each.
    hosts: list
    folder: Path

    def launcher(self, ranks_per_host):
        """mpirun with a host file, and a script in place of ssh."""
        host_file, ssh = self.folder / "hosts", self.folder / "ssh"
        host_file.write_text("".join(f"{address}:{ranks_per_host}\n" for address in ADDRESSES))
        # The arguments are -x, the second host and a command.
        ssh.write_text(f'#!/bin/sh\nshift 2\nexec {" ".join(_on(self.hosts[1]))} sh -c "$*"\n')
        ssh.chmod(0o700)
        # Namespaces have memory in common, which hosts would not.
        only_tcp = ["-genv", "UCX_TLS", "self,tcp"]
        ssh_flags = ["-launcher", "ssh", "-launcher-exec", ssh, "-localhost", ADDRESSES[0]]
        return [*_on(self.hosts[0]), MPIRUN, "-f", host_file, *ssh_flags, *only_tcp]

    def set_cable(self, state):
        _ip(self.hosts[1], "link", "set", "cable", state)

    def bytes_from_second_host(self):
        (link,) = json.loads(_ip(self.hosts[1], "-json", "-stats", "link", "show", "cable"))
        return link["stats64"]["tx"]["bytes"]


@contextlib.contextmanager
def _host(name):
    """Its namespaces go away with the process, which ends when its stdin closes."""
    script = f"hostname {name}; mount -t sysfs sysfs /sys; ip link set lo up; echo ready; exec cat"
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with subprocess.Popen(["unshare", *_NAMESPACES, "sh", "-ec", script], **pipes) as holder:
        if (line := holder.stdout.readline()) != b"ready\n":
            raise OSError(line.decode().strip())
        yield holder.pid


@contextlib.contextmanager
def _on_network_of(host):
    def enter(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
            raise OSError(os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{host}/ns/net") as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)


@contextlib.contextmanager
def two_hosts(folder):
    """Joined by one cable and to nothing else. The calling thread is on the first meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            first, second = hosts = [stack.enter_context(_host(name)) for name in ("one", "two")]
            _ip(first, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", second)
            for host, address in zip(hosts, ADDRESSES, strict=True):
                _ip(host, "address", "add", f"{address}/24", "dev", "cable")
                _ip(host, "link", "set", "cable", "up")
            stack.enter_context(_on_network_of(first))
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs network namespaces and veth: {getattr(error, 'stderr', error)}")
        wait_until(lambda: all("state UP" in _ip(host, "link", "show", "cable") for host in hosts))
        yield TwoHosts(hosts, folder)
