import pytest

from tests.cuda.agreement import run_python


@pytest.mark.parametrize(
    "check",
    [
        "general",
        "stepwise",
        "large_items",
        "moves",
        "protocols",
        "resident alone",
        "resident cluster",
        "resident mailbox",
        "scripts stepwise",
        "scripts alone",
    ],
)
def test_on_the_simulator(check):
    assert run_python("-m", "tests.cuda.simulated", *check.split(), NUMBA_ENABLE_CUDASIM="1") == "agrees\n"
