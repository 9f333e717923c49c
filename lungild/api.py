"""The Python interface. The commands call these same functions."""

from common.application import Application
from lungild.cohort import map_scans
from lungild.experiment import prepare
from lungild.lungs import segment_file as segment
from lungild.recipes import RECIPES
from lungild.studies import STUDIES

__all__ = ["cross_validate", "evaluate", "load", "map_scans", "segment", "study", "train"]

APPLICATION = Application("lungild", RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
study = APPLICATION.study
