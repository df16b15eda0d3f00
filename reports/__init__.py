"""Render a report. Nothing here reads evidence or imports Polars."""
