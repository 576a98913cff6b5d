import pytest
from channels.testing import HttpCommunicator

from theoremsmith_site.asgi import application

EXPECTED_POLICY = b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none'"
GRADE_PATH = "/api/tasks/missing/grade"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("method", "path", "content_length", "expected_status"),
    [
        ("GET", "/sign-in/", 0, 200),
        ("GET", "/account/", 0, 302),
        ("GET", "/missing", 0, 404),
        ("GET", "/sign-in/?next=%00", 0, 400),
        ("POST", "/sign-in/", 1 << 40, 413),
        ("POST", GRADE_PATH, 0, 401),
        ("POST", GRADE_PATH, 1 << 40, 413),
    ],
)
async def test_pages_errors_and_the_grading_endpoint_send_the_policy(method, path, content_length, expected_status):
    headers = [(b"host", b"localhost"), (b"content-length", str(content_length).encode())]
    response = await HttpCommunicator(application, method, path, headers=headers).get_response(timeout=600)
    assert response["status"] == expected_status
    assert dict(response["headers"])[b"Content-Security-Policy"] == EXPECTED_POLICY
