"""Every public call has an example in its docstring, and the example runs."""

import doctest
import inspect
import shutil
from pathlib import Path

import pytest

import napari_density as nd
from napari_density import estimators

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (nd, estimators)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch, request):
    text = inspect.getdoc(PUBLIC[name])
    namespace = {"nd": nd} | {name.rpartition(".")[2]: PUBLIC[name]}
    example = doctest.DocTestParser().get_doctest(text, namespace, name, None, 0)
    assert example.examples

    if "napari." in text:
        request.getfixturevalue("needs_napari")
    shutil.copytree(ROOT / "sample_images", tmp_path / "sample_images")
    monkeypatch.chdir(tmp_path)
    doctest.DebugRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
