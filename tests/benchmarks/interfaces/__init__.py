"""Times every call of an interface, to find the slowest. Run one as `python -m tests.benchmarks.interfaces.NAME`."""

import tests.benchmarks.core  # noqa: F401 (calls django.setup)
