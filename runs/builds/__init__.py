"""The build store: compiles, probes and locks the files that belong to a `Build` row."""
