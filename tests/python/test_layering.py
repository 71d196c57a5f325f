import pytest
from check_layering import find_faults


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("model/a.cpp", "ops/backend.h", True),
        ("backend/cpu/kernels/a.h", "backend/cpu/context.h", True),
        ("base/a.cpp", "model/model.h", False),
        ("model/a.cpp", "backend/cpu/context.h", False),
        ("base/a.cpp", "base/../model/model.h", False),
        ("unlisted/a.cpp", "base/error.h", False),
    ],
)
def test_includes(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    assert (find_faults(tmp_path) == []) == allowed
