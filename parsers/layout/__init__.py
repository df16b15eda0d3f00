"""Undo what was done to a paste's form, before any reader looks for its meaning."""
