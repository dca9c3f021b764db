"""The benchmark. Each module registers groups of rows with `harness.group`."""
