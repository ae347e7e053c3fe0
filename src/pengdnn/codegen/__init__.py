"""From a schedule to tasks in LLVM's language."""
