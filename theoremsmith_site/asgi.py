"""Pages and the API over HTTP, and each job's log over a WebSocket."""

import os
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "theoremsmith_site.settings")
_django_handler = get_asgi_application()

# These need the apps loaded.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from channels.security.websocket import WebsocketDenier  # noqa: E402
from django.urls import get_resolver, path, re_path  # noqa: E402

from runs.views.consumers import LogConsumer  # noqa: E402
from theoremsmith_site import grading_handler  # noqa: E402

get_resolver().check()  # loads every view now, and not during the first request
_grading_handler = grading_handler.GradingASGIHandler()
_deny_websocket = WebsocketDenier.as_asgi()
_websocket_router = AuthMiddlewareStack(
    URLRouter(
        [
            path("runs/<int:run_id>/log/", LogConsumer.as_asgi()),
            path("jobs/<int:job_id>/log/", LogConsumer.as_asgi()),
            re_path("", _deny_websocket),
        ]
    )
)


async def route_http(scope: Any, receive: Any, send: Any) -> None:
    await (_grading_handler if grading_handler.PATH.fullmatch(scope["path"]) else _django_handler)(scope, receive, send)


async def route_websocket(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """Require a same-origin `Origin` header: browsers send the session cookie from any port of this host."""
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    origin = headers.get(b"origin", "")
    is_same_origin = origin and (origin == settings.PUBLIC_URL or urlsplit(origin).netloc == headers.get(b"host"))
    await (_websocket_router if is_same_origin else _deny_websocket)(scope, receive, send)


application = ProtocolTypeRouter({"http": route_http, "websocket": route_websocket})
