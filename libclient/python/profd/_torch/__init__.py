"""PyTorch support. Nothing here is imported before the program imports torch."""
