"""Merge all sightings of one occurrence. Nothing is concluded here."""
