"""Makes LLVM fail for real."""

from pengdnn.jit import llvm

# No target has this instruction. LLVM reports a fatal error, and aborts.
UNSELECTABLE = """
    declare <2 x i64> @llvm.x86.aesni.aesenc(<2 x i64>, <2 x i64>)
    define <2 x i64> @unselectable(<2 x i64> %x) nounwind {
        %round = call <2 x i64> @llvm.x86.aesni.aesenc(<2 x i64> %x, <2 x i64> %x)
        ret <2 x i64> %round
    }
"""


def break_programs(monkeypatch, cache_folder, numbers):
    """Adds that function to some of the programs compiled from here on, counted from 0."""
    sources = []

    def object_code(source, target, compile=llvm.object_code):
        sources.append(source)
        return compile(source + UNSELECTABLE * (len(sources) - 1 in numbers), target)

    monkeypatch.setenv("PENGDNN_CACHE_DIR", str(cache_folder))
    monkeypatch.setattr(llvm, "object_code", object_code)
