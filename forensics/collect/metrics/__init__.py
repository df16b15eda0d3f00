"""History from a Prometheus-compatible server."""
