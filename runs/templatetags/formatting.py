"""Filters for Lean text, times and codes. Each escapes its input."""

import re
from collections import defaultdict
from datetime import datetime
from functools import lru_cache

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html_join
from django.utils.safestring import SafeString, mark_safe
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from grading.core.verdict import MessageJson

register = template.Library()

# Highlighting takes about a second for each 500 kB.
MAX_HIGHLIGHTED_LENGTH = 150_000
LEXER = get_lexer_by_name("lean4", stripnl=False)  # plain `lean` is Lean 3
FORMATTER = HtmlFormatter(nowrap=True)


@register.filter
@lru_cache(256)
def highlight_lean(text: str) -> SafeString:
    """Return `text` as highlighted HTML in which no element spans a line break."""
    text = text.replace("\r\n", "\n").replace("\r", " ").rstrip("\n")
    if len(text) > MAX_HIGHLIGHTED_LENGTH:
        return escape(text)
    return mark_safe(highlight(text, LEXER, FORMATTER).removesuffix("\n"))


@register.filter
def number_lines(text: str, name: str = ".lean") -> SafeString:
    """Return the lines of `text` with `L<number>` anchors, highlighted if `name` is a Lean file."""
    lines = (highlight_lean(text) if name.endswith(".lean") else escape(text.replace("\r", "").rstrip("\n"))).split(
        "\n"
    )
    return mark_safe(
        "".join(
            f'<span class="line{" slot" if "SLOT answers/" in line else ""}" id="L{number}">{line}\n</span>'
            for number, line in enumerate(lines, 1)
        )
    )


@register.filter
def annotate_answer(answer: str, messages: list[MessageJson]) -> SafeString:
    """Return the lines of `answer`, each followed by the `messages` that refer to it."""
    lines, parts = highlight_lean(answer).split("\n"), []
    by_line = defaultdict(list)
    for message in messages:
        by_line[min(max(message["line"], 1), len(lines))].append(message)
    for number, line in enumerate(lines, 1):
        diagnostics = [(message["severity"], message["text"]) for message in by_line[number]]
        error_class = " has-error" if any(severity == "error" for severity, _ in diagnostics) else ""
        parts.append(f'<span class="line{error_class}">{line}\n</span>')
        parts.append(format_html_join("", '<span class="diagnostic {0}"><b>{0}:</b> {1}</span>', diagnostics))
    return mark_safe("".join(parts))


@register.filter
def format_inline_code(text: str) -> SafeString:
    """Escape `text`, and convert its backtick spans to <code> elements."""
    return mark_safe(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def humanize_code(code: str) -> str:
    return str(code).replace("_", " ")


@register.filter
def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, remaining_seconds = divmod(int(seconds), 60)
    return f"{minutes} min {remaining_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def format_age(timestamp: datetime) -> str:
    minutes = int((timezone.now() - timestamp).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    return f"{minutes // 60} h ago" if minutes < 24 * 60 else f"{timestamp.day} {timestamp:%b %Y}"
