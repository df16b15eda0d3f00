"""Read evidence into frames. `sources.read_source` is the way in, and `frames` holds every schema."""
