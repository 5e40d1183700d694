import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def versions(lines):
    requirements = map(Requirement, lines)
    return {each.name: [Version(bound.version) for bound in each.specifier] for each in requirements}


def test_each_runtime_dependency_is_pinned_at_its_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    optional = [line for extra in extras.keys() - {"dev", "benchmark"} for line in extras[extra]]
    bounds = versions(project["dependencies"] + optional)
    del bounds["offbeat"]
    lines = (ROOT / "constraints-lowest.txt").read_text().splitlines()
    pins = versions(filter(None, (line.partition("#")[0] for line in lines)))
    assert {name: pins.get(name) for name in bounds} == bounds
