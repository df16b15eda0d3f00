"""Read evidence into records. `read.read_source` is the way in."""
