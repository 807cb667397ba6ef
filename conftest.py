"""The examples in docstrings run in a folder with the sample sheets and two studies of them."""

import shutil

import pytest


def pytest_itemcollected(item):
    if isinstance(item, pytest.DoctestItem) and "studies.run(" in item.dtest.docstring:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def _sample_studies(tmp_path_factory):
    from driving import keep_sample

    from studies import backfill, ppv, samples

    folder = tmp_path_factory.mktemp("examples")
    samples.copy_to(folder)
    keep_sample(folder, ppv.STUDY, folder / "simulated-season.csv")
    keep_sample(folder, backfill.STUDY, folder / "simulated-lab.csv")
    return folder


@pytest.fixture(autouse=True)
def _folder_for_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        shutil.copytree(request.getfixturevalue("_sample_studies"), folder, dirs_exist_ok=True)
        request.getfixturevalue("monkeypatch").chdir(folder)
