"""The experiments of Hizukuri and Nakayama (2018). Published figures are from their 578 private images."""

from breastus.lesions import echo
from common.runs import Run
from common.training.studies import Row, Study


def _class_accuracies(run: Run) -> dict[str, float]:
    return {name: figures["accuracy"] for name, figures in run.metrics["per_class"].items()}


_PROPOSED = {"accuracy": 0.858, "auc": 0.976}
_ALEXNET = {"network": "alexnet", "learning_rate": 1e-4}

STUDIES = {
    "search": Study(
        "Twelve settings of rate, batch, epochs and dropout, chosen inside each fold",
        {"fixed": Row(), "searched": Row({"search": True}, _PROPOSED)},
        "fixed",
        _class_accuracies,
    ),
    "depth": Study(
        "Table 3: number of convolutions",
        {
            "conv-3": Row({"convolutions": 3}, {"accuracy": 0.841}),
            "conv-4": Row({}, {"accuracy": 0.858}),
            "conv-5": Row({"convolutions": 5}, {"accuracy": 0.841}),
        },
        "conv-4",
        _class_accuracies,
    ),
    "width": Study(
        "Table 4: number of filters",
        {
            "width-0.5": Row({"width": 0.5}, {"accuracy": 0.848}),
            "width-1": Row({}, {"accuracy": 0.858}),
            "width-1.5": Row({"width": 1.5}, {"accuracy": 0.853}),
        },
        "width-1",
        _class_accuracies,
    ),
    "methods": Study(
        "Figs. 3 and 5: other methods",
        {
            "features": Row({"network": "features", **echo.FRAMING}, {"auc": 0.939}),
            "alexnet": Row(_ALEXNET, {"accuracy": 0.751, "auc": 0.925}),
            "alexnet-pretrained": Row(_ALEXNET, {"accuracy": 0.794, "auc": 0.958}, needs_weights=True),
            "proposed": Row({}, _PROPOSED),
            "best": Row(recipe="best"),
        },
        "proposed",
        _class_accuracies,
    ),
}
