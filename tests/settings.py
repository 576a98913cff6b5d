"""The product's settings with a temporary data directory, and every external URL set to a closed local port."""

import atexit
import os
import shutil
import tempfile

CLOSED_PORT_URL = "http://127.0.0.1:9"
_data = tempfile.mkdtemp(prefix="theoremsmith-test-")
atexit.register(shutil.rmtree, _data, ignore_errors=True)
os.environ.update(
    THEOREMSMITH_DATA=_data,
    THEOREMSMITH_GIT_HOST=CLOSED_PORT_URL,
    THEOREMSMITH_BASE_URL=f"{CLOSED_PORT_URL}/v1",
    THEOREMSMITH_API_KEY="",
    OPENROUTER_API_KEY="",
    ODDISH_API_KEY="",
    ODDISH_API_URL=CLOSED_PORT_URL,
    ODDISH_DASHBOARD_URL=CLOSED_PORT_URL,
    HARBOR_TELEMETRY="0",
)

from theoremsmith_site.settings import *  # noqa: E402, F403
from theoremsmith_site.settings import DATABASES, HUEY  # noqa: E402

HUEY["name"] = f"test{os.getpid()}"  # parallel test processes may share one Redis
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, as in production: an in-memory database locks differently across threads.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data}/test.sqlite3"}
