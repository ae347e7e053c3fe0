"""Gets a functional ATen graph of a module, from Dynamo or from `torch.export`."""
