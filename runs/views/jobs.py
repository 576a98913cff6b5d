"""The list of jobs, and the page on which any job can be watched and cancelled."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from runs.access import get_own_job, get_visible_job, may_manage
from runs.models import Job
from runs.views.common import get_page


def list_jobs(request: HttpRequest) -> HttpResponse:
    jobs = Job.objects.all() if request.user.is_staff else Job.objects.filter(owner=request.user.pk)
    page = get_page(request, jobs.select_related("owner").defer("arguments", "error").order_by("-created", "-pk"))
    return render(request, "jobs/list.html", {"page": page})


def show_job(request: HttpRequest, job_id: int) -> HttpResponse:
    job = get_visible_job(request, job_id)
    return render(request, "jobs/job.html", {"job": job, "may_manage": may_manage(request, job)})


@require_POST
def cancel_job(request: HttpRequest, job_id: int) -> HttpResponse:
    get_own_job(request, job_id).cancel()
    return redirect("job", job_id)
