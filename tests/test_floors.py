"""What import-linter's layers leave open: circles within a floor."""

import tomllib
from graphlib import TopologicalSorter

import grimp

from tests.conftest import REPOSITORY


def test_no_import_runs_in_a_circle_counting_those_inside_functions():
    packages = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 300  # a circle raises, and is named
