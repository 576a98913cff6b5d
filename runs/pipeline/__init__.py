"""The stages of a run, and the job handlers that execute them."""
