"""From ATen graphs to programs that run on PyTorch's tensors and threads.

`backend` and `exported` get a functional ATen graph, from Dynamo and from `torch.export`.
`analysis` tries `translate` on each node, `regions` groups those that have kernels, and `rewrite`
puts one of `programs` in each region's place.
"""

from pengdnn.bridges.torch.release import check_private_names

check_private_names()  # Before the other modules import them.
