"""Checks an optimized model against its source.

`transcript` records what the source answers, and replays it on the optimized model.
`probes` makes requests for the corners where errors hide, from what `flow` finds each input to be
used for. A difference is a fault unless `ties` sees the source itself waver in the same way, once
`shaking` has disturbed its rounding, or `plain` finds that oneDNN made the source wrong.
"""

from pengdnn.bridges.tensorflow.check.transcript import Transcript

__all__ = ["Transcript"]
