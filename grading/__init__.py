"""The grader. `core` needs only the standard library and ships inside every task."""
