"""Starts every subprocess, with a sandbox and a timeout, and kills it when this process exits."""
