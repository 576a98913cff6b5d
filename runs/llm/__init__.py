"""The client for one OpenAI-compatible endpoint. Prompts contain statements, never proofs. Only `extend` requires it.

`client.configured()` returns whether an API key is set; `settings.LLM_MODEL` names the model.
"""
