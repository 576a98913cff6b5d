"""The interface to Lean. This package imports neither Django nor the project's other packages."""
