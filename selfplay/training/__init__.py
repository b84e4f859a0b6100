"""The compiled training iteration."""
