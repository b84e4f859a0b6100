"""Building blocks of networks: layers, attention, distributions and normalisers."""
