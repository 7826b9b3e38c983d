import pickle
import types
from dataclasses import fields

import pytest

import clingate
from clingate import testing
from clingate._wrap.options import Settings


def test_all_lists_every_public_name():
    public = {
        name
        for name, value in vars(clingate).items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    }
    assert clingate.__all__ == sorted(public)


@pytest.mark.parametrize("module", [clingate, testing])
def test_public_classes_and_functions_report_the_public_module(module):
    values = [getattr(module, name) for name in module.__all__]
    assert {value.__module__ for value in values if callable(value)} == {module.__name__}


def test_a_pickled_decision_names_no_private_module():
    decision = clingate.Decision(reason=clingate.Reason.LOW_CONFIDENCE)
    assert b"clingate._" not in pickle.dumps(decision)
    assert pickle.loads(pickle.dumps(decision)) == decision


def test_every_option_has_a_default():
    assert [each.name for each in fields(Settings)] == list(clingate.WrapOptions.__annotations__)
