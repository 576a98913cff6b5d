"""Authentication and authorization: sign-in links, passwords, API tokens and staff permissions."""
