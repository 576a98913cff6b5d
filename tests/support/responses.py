"""Assertions on HTTP responses, from Django's test client or from httpx."""


def assert_error(response, status_code, expected_text):
    """A status code alone would also pass for an error with another cause."""
    assert response.status_code == status_code
    assert expected_text in response.text
