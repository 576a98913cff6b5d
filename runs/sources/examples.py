"""The example repositories that the pages and the API list."""

from django.conf import settings


def list_examples() -> list[dict[str, str]]:
    entries = (entry.partition("|") for entry in settings.EXAMPLES)
    return [{"source": source.strip(), "note": note.strip()} for source, _, note in entries]
