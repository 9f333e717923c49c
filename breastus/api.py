"""The Python interface. The commands call these same functions."""

from breastus.experiment import prepare
from breastus.recipes import RECIPES
from breastus.studies import STUDIES
from common.application import Application

APPLICATION = Application("breastus", RECIPES, prepare, STUDIES)

load = APPLICATION.load
train = APPLICATION.train
cross_validate = APPLICATION.cross_validate
evaluate = APPLICATION.evaluate
study = APPLICATION.study
