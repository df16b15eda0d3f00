"""Correlate records into findings, and the commands around that."""
