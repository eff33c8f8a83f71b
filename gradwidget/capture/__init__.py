"""Records what autograd does. The only package that imports torch."""
