"""Correlate frames into findings, and the commands around that."""
