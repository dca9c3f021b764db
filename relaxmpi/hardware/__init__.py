"""The simulated machine: words, links, clocks, faults, arrays and costs."""
