"""The New run page: scan a repository, then build a task from it or mine it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from runs.jobs.queue import enqueue_job
from runs.models import Scan
from runs.models.options import ForgeOptions, SourceVersion
from runs.pipeline.start import start_run
from runs.scan.start import create_scan
from runs.sources.examples import list_examples
from runs.views.forms import MineForm, SourceForm, parse_goals


def show_new_run_form(request: HttpRequest) -> HttpResponse:
    action = request.POST.get("action")
    form = SourceForm(request.POST or None, initial=request.GET.dict())
    mining_form = MineForm(request.POST if action == "mine" else None)
    goals = parse_goals(request.POST)
    if form.is_valid() and (action != "mine" or mining_form.is_valid()):
        values, owner_id = form.cleaned_data, request.user.pk
        source, version = values["source"], SourceVersion(values["rev"], values["package"], values["toolchain"])
        if action == "mine":
            return redirect("run", start_run(source, mining_form.to_mining_options(), version, owner_id).pk)
        if action == "forge":
            return redirect("run", start_run(source, ForgeOptions(tuple(goals)), version, owner_id).pk)
        form_values = {name: value for name in form.fields if (value := form.data.get(name, "").strip())}
        return redirect(
            reverse("new-run", query={**form_values, "scan": enqueue_job(create_scan(source, version, owner_id)).pk})
        )
    scan_id = request.GET.get("scan", "")[:18]
    scan = Scan.objects.filter(pk=scan_id).first() if scan_id.isdecimal() and not form.is_bound else None
    context = {
        "form": form,
        "mining_form": mining_form,
        "scan": scan,
        "goals": ", ".join(goals),
        "examples": list_examples(),
    }
    return render(request, "runs/new.html", context)


def show_scan_panel(request: HttpRequest, scan_id: int) -> HttpResponse:
    return render(request, "runs/scan.html", {"scan": get_object_or_404(Scan, pk=scan_id)})
