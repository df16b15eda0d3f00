"""What a log store still has of pods and nodes that are gone."""
