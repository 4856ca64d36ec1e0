import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compiler():
    """Optimising takes gcc several times longer. The launch car asks for it again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "gcc")
        patch.setenv("CFLAGS", "-O0")
        yield
