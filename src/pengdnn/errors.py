class PengDNNError(RuntimeError):
    """A failure that the user can act on. The message says what is wrong and what to do."""
