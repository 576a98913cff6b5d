"""Synthetic extensions: two new linked theorems on a verified task, written by the model and checked like answers.

An extension and its log may hint at the proofs, so only staff may see them.
"""
