"""A run's model card, in Markdown."""

import re

from common.report.methods import methods
from common.report.prose import cautions, headline
from common.runs import Run

LIMITS = (
    "Research software, not a medical device. Do not base patient care on it.",
    "The figures hold for patients and scanners like those in the data. `evaluate` tests it on others.",
    "It answers with one of its classes, also for a finding that is none of them.",
)


def model_card(run: Run) -> str:
    info = run.info
    title = f"# Model card: {info['application']}, recipe {run.recipe.name}"
    lines = [
        f"{title}, synthetic" if info["synthetic"] else title,
        "\n## Data\n\n| Class | Samples | Patients |\n|---|---|---|",
        *(
            f"| {_escaped(name)} | {counts['samples']} | {counts['patients']} |"
            for name, counts in info["data"]["per_class"].items()
        ),
        f"\n## Protocol\n\n{_escaped(methods(run))} It ran on {_escaped(info['device'])}, in {info['precision']}.",
        "\n## Figures\n\n| Measure | Value (95% interval) |\n|---|---|",
        *(f"| {_escaped(name)} | {value} |" for name, value in headline(run).items()),
        "\n## Limits\n",
        *(f"- {line}" for line in [*map(_escaped, cautions(run)), *LIMITS]),
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&#])", r"\\\1", text)
