"""The host side of training: the loop, and all that it reads and writes."""
