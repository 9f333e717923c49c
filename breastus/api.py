"""The Python interface. The commands call these same functions."""

from breastus.classifier.studies import STUDIES
from breastus.classifier.tasks import prepare
from breastus.lesions.regions import read_lesion
from breastus.prediction.predictor import Predictor, predict
from breastus.recipes import RECIPES
from common.application import Application

__all__ = ["Predictor", "cross_validate", "evaluate", "load", "predict", "read_lesion", "study", "train"]

APPLICATION = Application("breastus", RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
study = APPLICATION.study
