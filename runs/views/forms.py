"""The forms of the New run page."""

from django import forms
from django.http import QueryDict

from lean.errors import InputError
from runs.models.options import MiningOptions
from runs.sources.address import MAX_LENGTH, Source
from runs.sources.policy import parse_web_source


def _create_text_field(label: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "spellcheck": "false"})
    return forms.CharField(label=label, required=False, max_length=MAX_LENGTH, widget=widget)


def _create_integer_field(label: str) -> forms.IntegerField:
    return forms.IntegerField(label=label, required=False, min_value=0, max_value=10**9)


class SourceForm(forms.Form):
    source = forms.CharField(max_length=MAX_LENGTH, error_messages={"required": "Give a repository."})
    rev = _create_text_field("Branch, tag or commit", "the default branch")
    package = _create_text_field("Package directory", "detected automatically")
    toolchain = _create_text_field("Lean version", "the repository's own")

    def clean_source(self) -> Source:
        try:
            return parse_web_source(self.cleaned_data["source"])
        except InputError as error:
            raise forms.ValidationError(str(error)) from error

    def get_version_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name != "source"]


def parse_goals(data: QueryDict) -> list[str]:
    """Return the names in the `theorems` parameter: checkbox values, and comma-separated text input."""
    names = ",".join(data.getlist("theorems")).replace("\0", "").split(",")
    return [name.strip() for name in names if name.strip()]


class MineForm(forms.Form):
    module = _create_text_field("Module", "Data.List.*")
    name = _create_text_field("Theorem name", "*sort*")
    min_lines = _create_integer_field("Minimum proof lines")
    max_lines = _create_integer_field("Maximum proof lines")
    min_helpers = _create_integer_field("Minimum helpers")
    max_helpers = _create_integer_field("Maximum helpers")
    limit = _create_integer_field("Maximum tasks")
    seed = _create_integer_field("Random seed")
    screen = forms.TypedChoiceField(
        label="Screening", required=False, choices=[("yes", "Label each task"), ("no", "Skip")], coerce="yes".__eq__
    )

    def to_mining_options(self) -> MiningOptions:
        return MiningOptions(**{name: value for name, value in self.cleaned_data.items() if value not in (None, "")})
