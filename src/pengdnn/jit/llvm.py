"""LLVM as instruction selector, register allocator and encoder.

LLVM ends its process on a fatal error, so it runs in a child. The first compile starts one, and it
serves the rest until this process ends.
"""

import atexit
import gc
import json
import os
import signal
import socket
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import llvmlite.binding

from pengdnn.errors import PengDNNError
from pengdnn.jit import llvm_worker
from pengdnn.jit.llvm_worker import LENGTH_BYTES, MARK
from pengdnn.log import verbose
from pengdnn.targets import Target

VERSION = ".".join(map(str, llvmlite.binding.llvm_version_info))
PASSES = llvm_worker.PASSES

_MOST_QUOTED = 500
_STREAMS = 0, 1, 2


class CompileError(PengDNNError):
    """LLVM gave up on a program, crashed, or could not be started."""


def object_code(source: str, target: Target) -> bytes:
    return _compiled(source, target, as_text=False)


def assembly(source: str, target: Target) -> str:
    return _compiled(source, target, as_text=True).decode()


def _compiled(source: str, target: Target, as_text: bool) -> bytes:
    triple = f"{target.arch}-unknown-linux-gnu"
    machine = {"triple": triple, "cpu": target.llvm_cpu, "features": target.llvm_features}
    request = json.dumps({"source": source, "as_text": as_text, **machine}).encode() + b"\n"
    try:
        with _turn:
            if _idle:
                with suppress(_Ended):  # It may have been killed while idle, so try a new one.
                    return _answer(_idle.pop(), request)
            return _answer(_new_worker(), request)
    except (_Ended, OSError) as error:
        raise CompileError(
            f"LLVM {VERSION} could not compile a program for {target.name}: {error}"
        ) from None


def _answer(worker: "_Worker", request: bytes) -> bytes:
    reply = worker.ask(request)
    if worker.is_forked:
        worker.stop()  # An idle fork would keep a copy of every page that this process changes.
    else:
        _idle.append(worker)
    return reply


def _new_worker() -> "_Worker":
    """A new interpreter if possible, since a fork copies this process's page tables."""
    # A program that embeds Python, or a frozen one, names itself here, and must not be run again.
    if Path(sys.executable or "").name.startswith("python") and not hasattr(sys, "frozen"):
        try:
            return _Worker(is_forked=False)
        except (_Ended, OSError) as error:
            verbose(f"forking for LLVM, as {sys.executable} did not start: {error}")
    return _Worker(is_forked=True)


class _Ended(Exception):
    """The worker is gone. The message holds what it printed last."""


class _Worker:
    def __init__(self, is_forked: bool) -> None:
        self.is_forked = is_forked
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in self._socket, theirs:
                _sockets.add(end)
                end.setblocking(True)  # The host may have set a default timeout for sockets.
            try:
                self._pid = _fork(theirs) if is_forked else _spawn(theirs)
            except OSError:
                self._socket.close()
                raise
        self.ask(b"")

    def ask(self, request: bytes) -> bytes:
        """After an error of any kind, such as KeyboardInterrupt, the worker is gone."""
        received = bytearray()
        try:
            with suppress(ConnectionError):
                self._socket.sendall(request, socket.MSG_NOSIGNAL)
            with suppress(ConnectionError):
                while chunk := self._socket.recv(1 << 20):
                    received += chunk
                    if (reply := _reply_in(received)) is not None:
                        return reply
        except BaseException:
            self.stop()
            raise
        code = self.stop()
        ending = signal.strsignal(-code) if code < 0 else "its process ended"
        printed = " ".join(received.partition(MARK)[0].decode(errors="replace").split())
        raise _Ended(f"{printed[:_MOST_QUOTED]} ({ending})" if printed else ending)

    def stop(self) -> int:
        """Closes the socket and returns the exit code. A signal could hit a reused process id."""
        with self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        except ChildProcessError:
            return 0


def _reply_in(received: bytearray) -> bytes | None:
    if (mark := received.find(MARK)) < 0:
        return None
    start = mark + len(MARK) + LENGTH_BYTES
    if len(received) < start + int.from_bytes(received[start - LENGTH_BYTES : start]):
        return None
    if mark:
        verbose(f"LLVM said: {received[:mark].decode(errors='replace').strip()}")
    return bytes(received[start:])


def _spawn(connection: socket.socket) -> int:
    """Starts a worker in its own process group, so that Ctrl-C reaches only this process."""
    packages = Path(llvmlite.__file__).parents[1]
    command = [sys.executable, "-P", "-S", llvm_worker.__file__, str(packages)]
    streams = [(os.POSIX_SPAWN_DUP2, connection.fileno(), stream) for stream in _STREAMS]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)


def _fork(connection: socket.socket) -> int:
    _sockets.discard(connection)
    if pid := os.fork():
        return pid
    try:
        gc.disable()  # The parent's garbage may have finalizers.
        os.setpgid(0, 0)
        for stream in _STREAMS:
            os.dup2(connection.fileno(), stream)
        llvm_worker.serve()
    finally:
        os._exit(1)


_turn = threading.Lock()
_idle: list[_Worker] = []
"""The worker that waits for the next compile, if there is one."""
_sockets = weakref.WeakSet[socket.socket]()


@atexit.register
def _stop_idle_worker() -> None:
    while _idle:
        _idle.pop().stop()


def _disown_workers() -> None:
    """Runs in a forked child, whose copy of a socket would keep the parent's worker alive."""
    global _turn
    _turn = threading.Lock()
    for end in list(_sockets):
        end.close()
    _idle.clear()


os.register_at_fork(after_in_child=_disown_workers)
