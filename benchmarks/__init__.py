"""Time whole processes beside their peers. Run `python -m benchmarks --help`."""
