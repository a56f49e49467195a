import pytest

from input_pipeline import train_relations
from tests.photos import studio


@pytest.fixture
def annotator(monkeypatch):
    return studio.use_mean_colours(monkeypatch)


@pytest.fixture(scope="session")
def relation_model(tmp_path_factory):
    vrd = studio.write_vrd(tmp_path_factory.mktemp("vrd"))
    studio.command(train_relations.main, "--annotations", vrd, "--out", vrd / "model")
    return vrd / "model"
