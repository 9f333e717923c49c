"""The Python interface. The commands call these same functions."""

from common.application import Application
from lungild.lungs.finding import segment_file as segment
from lungild.maps.cohort import map_scans
from lungild.maps.cohort import quantify_folder as quantify
from lungild.patterns.preparing import prepare
from lungild.patterns.studies import STUDIES
from lungild.recipes import RECIPES, LungRecipe

__all__ = [
    "calibrate",
    "cross_validate",
    "evaluate",
    "export",
    "load",
    "map_scans",
    "quantify",
    "segment",
    "study",
    "train",
]

APPLICATION = Application(LungRecipe, RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
calibrate = APPLICATION.calibrate
export = APPLICATION.export
study = APPLICATION.study
