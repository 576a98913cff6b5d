"""Benchmarks of forging, mining and grading. Run one as `python -m tests.benchmarks.core.NAME`."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "theoremsmith_site.settings"
django.setup()
