"""Kernels that read or write the rows which a request's ids name. A guard checks every id."""
