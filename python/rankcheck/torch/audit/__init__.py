"""`python -m rankcheck.torch audit`: `rt.check` on every operator of the installed PyTorch."""
