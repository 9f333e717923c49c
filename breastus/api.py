"""The Python interface. The commands call these same functions."""

from breastus.classifier.preparing import prepare
from breastus.classifier.studies import STUDIES
from breastus.lesions.reading import read_lesion
from breastus.prediction.predictor import Predictor
from breastus.prediction.table import predict
from breastus.recipes import RECIPES, BreastRecipe
from breastus.validation.compare import compare_reader
from common.application import Application

__all__ = [
    "Predictor",
    "calibrate",
    "compare_reader",
    "cross_validate",
    "evaluate",
    "export",
    "load",
    "predict",
    "read_lesion",
    "study",
    "train",
]

APPLICATION = Application(BreastRecipe, RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
calibrate = APPLICATION.calibrate
export = APPLICATION.export
study = APPLICATION.study
