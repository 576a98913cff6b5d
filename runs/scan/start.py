"""Creates scans. `enqueue_job` or `run_to_completion` executes them."""

from dataclasses import asdict

from runs.models import Scan
from runs.models.options import DEFAULT_VERSION, SourceVersion
from runs.sources.address import Source


def create_scan(source: Source, version: SourceVersion = DEFAULT_VERSION, owner_id: int | None = None) -> Scan:
    return Scan.objects.create(source=source.text, name=source.name, owner_id=owner_id, **asdict(version))
