"""Repositories, runs and tasks: the stages that make tasks, and the pages and commands around them."""
