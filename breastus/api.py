"""The Python interface. The commands call these same functions."""

from breastus.experiment import prepare
from breastus.lesions import read_lesion
from breastus.prediction import Predictor, predict
from breastus.recipes import RECIPES
from breastus.studies import STUDIES
from common.application import Application

__all__ = ["Predictor", "cross_validate", "evaluate", "load", "predict", "read_lesion", "study", "train"]

APPLICATION = Application("breastus", RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
study = APPLICATION.study
