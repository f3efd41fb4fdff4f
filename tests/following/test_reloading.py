"""A model file that changes once it has been loaded."""

import shutil
from pathlib import Path

import fedids
import sensor_log
from fedids.base.files import short_digest
from fedids.detection.following.reloading import LiveModel, Reloader
from fedids.detection.verdicts import Predictor
from fedids.models.model_file import STARTER

OTHER = Path(__file__).parents[1] / "stored/behaviour-2.safetensors"


def test_incidents_name_the_model_that_was_loaded_whatever_becomes_of_its_file(tmp_path):
    log = sensor_log.write_log(tmp_path / "conn.log", sensor_log.office())
    model = fedids.load(path := shutil.copy(STARTER, tmp_path))
    shutil.copy(OTHER, path)
    assert set(model.incidents(log)["model"]) == {short_digest(STARTER.read_bytes())}


def test_a_model_that_came_while_the_follower_was_starting_is_taken_up():
    starter = fedids.load("starter").trained
    live = LiveModel(starter, Predictor(starter.detector), short_digest(STARTER.read_bytes()))
    models = Reloader(OTHER, live, lambda model: Predictor(model.detector))
    assert models.new_model().name == short_digest(OTHER.read_bytes())
    assert models.new_model() is None and models.loads == 1
