"""The part of training that runs on the host: the loop, and how a run is opened and recorded."""
