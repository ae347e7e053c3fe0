"""From Python to machine code: sizes, the code and vector builders, LLVM, images and the cache."""
