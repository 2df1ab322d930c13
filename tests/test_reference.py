"""The API reference names what the package has, and nothing else."""

import inspect
import operator
import re
from pathlib import Path

import abi_fast as abi

TEXT = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")


def test_every_public_name_is_listed():
    public = set(abi.__all__) - {"models", "plots"}
    for module in "models", "plots":
        public |= {f"{module}.{name}" for name in getattr(abi, module).__all__}
    assert public - set(re.findall(r"`([\w.]+)[`(]", TEXT)) == set()


def test_every_listed_name_argument_and_member_exists():
    rows = re.findall(r"^\| (`.*?) \| (.*) \|$", TEXT.partition("\n## ")[2], re.MULTILINE)
    assert len(rows) > 30
    for names, meaning in rows:
        for name, arguments in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", names):
            found = operator.attrgetter(name)(abi)
            for argument in re.findall(r"\w+", arguments):
                assert argument in inspect.signature(found).parameters, name
        for member in re.findall(r"`\.(\w+)`", meaning):
            is_field = member in getattr(found, "__annotations__", ())
            assert (
                is_field or hasattr(found, member) or f"self.{member}" in inspect.getsource(found)
            )
