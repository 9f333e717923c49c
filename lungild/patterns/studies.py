"""The experiments of Anthimopoulos et al. (2016). Published figures are from their 14,696 private patches."""

from typing import Any

from common.runs import Run
from common.training.studies import Row, Study


def _scan_time(run: Run) -> dict[str, float]:
    from lungild.patterns.timing import scan_seconds

    return {"scan_seconds": scan_seconds(run)}


def _table_ii(f_avg: float, best_epoch: int, epoch_seconds: int, **changes: Any) -> Row:
    return Row(changes, {"f_avg": f_avg, "best_epoch": best_epoch, "epoch_seconds": epoch_seconds})


def _scored(f_avg: float, accuracy: float, **more: float) -> dict[str, float]:
    return {"f_avg": f_avg, "accuracy": accuracy, **more}


_PROPOSED = _scored(0.8547, 0.8561)
_LARGE = {"learning_rate": 1e-4}  # these networks diverge at the paper's rate

STUDIES = {
    "architecture": Study(
        "Table II: configurations of the network",
        {
            "no-dropout": _table_ii(0.7908, 90, 11, dropout=0),
            "max-pooling": _table_ii(0.8105, 69, 11, pooling="max"),
            "pooling-50": _table_ii(0.7895, 249, 11, pooling_grid=2),
            "pooling-25": _table_ii(0.7452, 286, 12, pooling_grid=4),
            "kernels-17": _table_ii(0.8446, 300, 12, kernels=17),
            "kernels-36": _table_ii(0.8508, 386, 32, kernels=36),
            "k-3": _table_ii(0.8266, 427, 7, k=3),
            "k-5": _table_ii(0.8425, 362, 14, k=5),
            "layers-7": _table_ii(0.8432, 295, 23, convolutions=7),
            "layers-6": _table_ii(0.8559, 215, 18, convolutions=6),
            "layers-4": _table_ii(0.8443, 372, 6, convolutions=4),
            "scale-1.5": _table_ii(0.8223, 196, 21, input_scale=1.5),
            "3x3-scale-1.5": _table_ii(0.8390, 328, 260, kernel_px=3, input_scale=1.5),
            "3x3": _table_ii(0.8147, 193, 67, kernel_px=3),
            "relu": _table_ii(0.7871, 90, 11, leak=0),
            "leak-0.01": _table_ii(0.8094, 110, 12, leak=0.01),
            "proposed": _table_ii(0.8547, 386, 12),
        },
        "proposed",
    ),
    "optimizers": Study(
        "Table III and Fig. 4: training options",
        {
            "sgd": Row({"optimizer": "sgd", "learning_rate": 0.01}, _scored(0.8434, 0.8428, best_epoch=333)),
            "adagrad": Row({"optimizer": "adagrad", "learning_rate": 0.001}, _scored(0.8219, 0.8228, best_epoch=257)),
            "adam-mse": Row({"loss": "mse"}, _scored(0.8499, 0.8523, best_epoch=155)),
            "proposed": Row({}, _PROPOSED | {"best_epoch": 386}),
        },
        "proposed",
    ),
    "handcrafted": Study(
        "Table IV and Fig. 9: hand-crafted features",
        {
            "gangeh": Row({"network": "gangeh"}, _scored(0.7127, 0.7152)),
            "sorensen": Row({"network": "sorensen"}, _scored(0.7322, 0.7333)),
            "anthimopoulos-2014": Row({"network": "dct"}, _scored(0.7786, 0.7809)),
            "proposed": Row({}, _PROPOSED),
        },
        "proposed",
    ),
    "networks": Study(
        "Table V and Fig. 6: other networks",
        {
            "li": Row({"network": "li"}, _scored(0.6657, 0.6705)),
            "lenet": Row({"network": "lenet"}, _scored(0.6783, 0.6790)),
            "alexnet": Row({"network": "alexnet", **_LARGE}, _scored(0.7031, 0.7104, scan_seconds=136)),
            "alexnet-pretrained": Row(
                {"network": "alexnet", **_LARGE}, _scored(0.7582, 0.7609, scan_seconds=136), needs_weights=True
            ),
            "vgg16-pretrained": Row(
                {"network": "vgg16", "weights": "timm/vgg16.tv_in1k", **_LARGE},
                _scored(0.7804, 0.7800, scan_seconds=160),
            ),
            "proposed": Row({}, _PROPOSED | {"scan_seconds": 20}),
            "best": Row(recipe="best"),
        },
        "proposed",
        _scan_time,
    ),
    "leakage": Study(
        "The same network split by patch and by patient",
        {"by-patch": Row({"split": "patch"}, _PROPOSED), "by-patient": Row({"split": "patient"})},
        "by-patient",
    ),
}
