"""Assembles the report document."""
