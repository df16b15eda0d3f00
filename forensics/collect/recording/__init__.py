"""`record`: watch a cluster, and save each incident as it happens."""
