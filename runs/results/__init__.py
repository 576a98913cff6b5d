"""Imports Harbor and Oddish trials as gradings, and computes pass rates."""
