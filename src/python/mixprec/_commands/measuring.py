"""`mixprec audit` and `mixprec tune`."""

import json

from mixprec._commands.job import FLOAT16, Job
from mixprec._commands.options import CHECKPOINT
from mixprec._commands.paths import output_file
from mixprec.measure._report import FORMATS
from mixprec.measure._words import advice, scope


def audit(job: Job) -> None:
    options, ending = job.options, job.ending
    output = output_file(options, ".audit.html", FORMATS)
    limit = {} if options.max_error is None else {"max_error": options.max_error}
    report = job.model.audit(job.policy if options.policy else FLOAT16, progress=True, **limit)
    report.save(output)
    ending.ok, ending.verdict = report.is_sound, f"{report.title}: {report.headline}"
    ending.add_notes(*scope(report))
    if report.rules:
        ending.add_notes("The report has rules to add to the policy.", *advice(report))
    ending.files, ending.details["report"] = [str(output)], json.loads(report.to_json())

    policies = [word for path in options.policy or () for word in ("--policy", path)]
    if report.is_sound and policies:
        ending.next = options.next_command("export", *policies)
    elif report.uncovered and job.asks_for_recipes and options.hardware is None:
        ending.next = options.next_command("audit", *policies, "--hardware", "B200")
    elif not report.is_sound and not policies and job.is_to_compress:
        ending.next = options.next_command("tune", "--ladder", "float16,float32")
    else:
        ending.next = options.next_command("tune", *policies)


def tune(job: Job) -> None:
    options = job.options
    output = output_file(options, ".mixprec.json", [".json"])
    destination = options.destination or (CHECKPOINT if job.is_to_compress else "none")
    result = job.tune(job.model, None if destination == "none" else destination)
    if result.meets_budget:
        result.save(output)
        exports = destination == CHECKPOINT or (destination == "none" and not job.asks_for_recipes)
        job.ending.files = [str(output)]
        job.ending.next = options.next_command("export" if exports else "audit", "--policy", output)
