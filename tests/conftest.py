import pytest
from support import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
