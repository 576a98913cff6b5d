"""The grader core: standard library only, Python 3.9 and later, because these files ship inside tasks."""
