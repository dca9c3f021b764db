"""The command line: options in, run folder out. Commands import what is heavy only when they run."""
