"""The pages for trying an answer and for stepping through a slot."""
