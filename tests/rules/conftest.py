import importlib.util

import pytest

from support import ROOT


@pytest.fixture(scope="session")
def example():
    def load(name):
        spec = importlib.util.spec_from_file_location(name, ROOT / "scripts" / "examples" / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
