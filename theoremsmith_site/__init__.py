"""Settings, URLs, the ASGI application, accounts, and the console script."""
