"""Every setting comes from the environment or `.env`; docs/settings.md describes them."""

from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from django.utils.csp import CSP

from lean.host import get_positive_number
from theoremsmith_site import environment
from theoremsmith_site.environment import (
    ensure_data_directory,
    ensure_secret_key,
    get_integer,
    get_list,
    get_origin,
    get_string,
)
from theoremsmith_site.services import build_database_settings, build_queue_settings

PACKAGE_DIR = Path(__file__).resolve().parent
# Templates and static files are inside this package in a wheel, and at the repository root in a checkout.
IN_CHECKOUT = (PACKAGE_DIR.parent / "manage.py").is_file()
BASE_DIR = PACKAGE_DIR.parent if IN_CHECKOUT else PACKAGE_DIR

if IN_CHECKOUT:
    environment.load_dotenv(BASE_DIR / ".env")
else:
    environment.load_working_dotenv()

DATA_DIR = ensure_data_directory(Path(get_string("XDG_DATA_HOME", "~/.local/share")) / "theoremsmith")
SECRET_KEY = get_string("THEOREMSMITH_SECRET_KEY") or ensure_secret_key(DATA_DIR / "secret_key")
DEBUG = False

MAX_RUNS = get_integer("THEOREMSMITH_MAX_RUNS", 2)
CLONE_TIMEOUT = get_positive_number("THEOREMSMITH_CLONE_TIMEOUT", 600)
BUILD_TIMEOUT = get_positive_number("THEOREMSMITH_BUILD_TIMEOUT", 3600)
PROBE_TIMEOUT = get_positive_number("THEOREMSMITH_PROBE_TIMEOUT", 900)
GIT_HOST = get_string("THEOREMSMITH_GIT_HOST", "https://github.com").rstrip("/")
MAX_REPOSITORY_MB = get_positive_number("THEOREMSMITH_MAX_REPOSITORY_MB", 2048)
SCREEN_SECONDS = get_positive_number("THEOREMSMITH_SCREEN_SECONDS", 0.2)

LLM_API_KEY = get_string("THEOREMSMITH_API_KEY") or get_string("OPENROUTER_API_KEY")
LLM_BASE_URL = get_string("THEOREMSMITH_BASE_URL", "https://openrouter.ai/api/v1").rstrip("/")
LLM_MODEL = get_string("THEOREMSMITH_CREATE_MODEL", "moonshotai/kimi-k2.7-code")
LLM_TIMEOUT = get_positive_number("THEOREMSMITH_MODEL_TIMEOUT", 600)
LLM_MAX_TOKENS = get_integer("THEOREMSMITH_MODEL_MAX_TOKENS", 16384)

ODDISH_API_KEY = get_string("ODDISH_API_KEY")
ODDISH_BIN = get_string("THEOREMSMITH_ODDISH_BIN", "oddish")
ODDISH_AGENT = get_string("THEOREMSMITH_ODDISH_AGENT", "claude-code")
ODDISH_MODEL = get_string("THEOREMSMITH_ODDISH_MODEL", "fireworks/minimax-m3")
ODDISH_ENV = get_string("THEOREMSMITH_ODDISH_ENV")
ODDISH_TIMEOUT = get_positive_number("THEOREMSMITH_ODDISH_TIMEOUT", 1800)
ODDISH_SUBMIT_TIMEOUT = get_positive_number("THEOREMSMITH_ODDISH_SUBMIT_TIMEOUT", 600)

HOST = get_string("THEOREMSMITH_HOST", "127.0.0.1")
PORT = get_integer("PORT", 8000)
PUBLIC_URL = get_origin("THEOREMSMITH_URL")
ALLOWED_SOURCES = get_list("THEOREMSMITH_ALLOWED_SOURCES")
EXAMPLES = get_list(
    "THEOREMSMITH_EXAMPLES",
    "example|Insertion sort. Bundled and quick to build, leanprover-community/batteries|Lean's extended library,"
    "stepchowfun/proofs|A collection of small proofs, leanprover/TensorLib|A verified tensor library",
)
GRADE_WAIT = get_positive_number("THEOREMSMITH_GRADE_WAIT", 5)
DATA_UPLOAD_MAX_MEMORY_SIZE = get_integer("THEOREMSMITH_MAX_REQUEST_MB", 64) << 20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # an admin form has several for each slot

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", f"[{HOST}]" if ":" in HOST else HOST]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
elif HOST in ("0.0.0.0", "::"):
    ALLOWED_HOSTS = ["*"]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
# Templates escape all text. If that fails, this policy still blocks inline scripts and requests to other origins.
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "style-src": [CSP.SELF, CSP.UNSAFE_INLINE],
    "base-uri": [CSP.NONE],
}
# Cookies are not scoped by port, so the default names would collide with other Django apps on localhost.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "theoremsmith_session", "theoremsmith_csrf"
AUTHENTICATION_BACKENDS = ["theoremsmith_site.accounts.backend.CuratorBackend"]
AUTH_PASSWORD_VALIDATORS = [{"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"}]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "runs"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # the lifetime of a sign-in link

# Every command imports these. To keep startup fast, urls.py runs admin discovery, and daphne and ninja are not listed.
INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "huey.contrib.djhuey",
    "theoremsmith_site",
    "runs",
    "grading",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "theoremsmith_site.middleware.RequestValidationMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "theoremsmith_site.middleware.HtmxLoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "theoremsmith_site.urls"
STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static", Path(getattr(find_spec("ninja"), "origin", "")).with_name("static")]
SERVESTATIC_USE_FINDERS = True
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    # With DEBUG off, Django would only try to email a failed request's traceback.
    "handlers": {"errors": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "loggers": {"django": {"handlers": ["errors"], "propagate": False}},
}

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

DATABASES = {"default": build_database_settings(DATA_DIR)}
HUEY = {
    **build_queue_settings(DATA_DIR),
    # Runs occupy at most MAX_RUNS workers and batch grading two, which leaves two for other jobs.
    "consumer": {"workers": MAX_RUNS + 4, "worker_type": "thread", "initial_delay": 0.05, "max_delay": 0.2},
}
