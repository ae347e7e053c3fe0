"""The process in which LLVM runs. It is started as a script, and imports nothing of pengdnn's.

Its standard streams are all one socket. A request is a line of JSON. A reply is MARK, a length and
that many bytes, and whatever comes before MARK is what LLVM or Python has printed. It reports an
error by printing it and ending, as LLVM does.
"""

import faulthandler
import json
import os
import resource
import select
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

MARK = b"\0reply\0"
LENGTH_BYTES = 8
PASSES = ("sroa", "new_gvn", "simplify_cfg")
"""The generators have already unrolled and vectorised, so LLVM only cleans up."""


def serve() -> NoReturn:
    """Answers requests, after an empty reply that says that the worker is ready."""
    try:
        with suppress(OSError):  # Inherited pipes and ports must close when the client closes them.
            os.closerange(3, 1 + max(int(file.name) for file in Path("/proc/self/fd").iterdir()))
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        threading.Thread(target=_end_with_the_client).start()

        import llvmlite.binding as llvm

        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        _reply(b"")
        with open(0, "rb", closefd=False) as requests:
            for request in requests:
                _reply(_compiled(**json.loads(request)))
    except Exception as error:
        os.write(2, "".join(traceback.format_exception_only(error)).encode())
    finally:
        os._exit(1)


def _end_with_the_client() -> NoReturn:
    """Exits as soon as the client has gone, even if LLVM is in an endless loop."""
    watch = select.poll()
    watch.register(0, select.POLLRDHUP)
    watch.poll()
    os._exit(0)


def _reply(content: bytes) -> None:
    with open(1, "wb", closefd=False) as stream:
        stream.write(MARK + len(content).to_bytes(LENGTH_BYTES) + content)


def _compiled(source: str, triple: str, cpu: str, features: str, as_text: bool) -> bytes:
    import llvmlite.binding as llvm

    with (
        llvm.Target.from_triple(triple).create_target_machine(
            cpu, features, opt=2, reloc="pic", codemodel="small"
        ) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(source, context) as module,
    ):
        module.triple = triple
        module.data_layout = str(machine.target_data)
        module.verify()
        with (
            llvm.create_pipeline_tuning_options() as options,
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            for name in PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
        if as_text:
            return str(machine.emit_assembly(module)).encode()
        return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # Where llvmlite is.
    serve()
