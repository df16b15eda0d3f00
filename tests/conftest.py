import pytest
from hypothesis import HealthCheck, settings
from support import program
from support.cluster import PROGRAMS, running

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    for name in PROGRAMS:
        program(name)
    with running(tmp_path_factory.mktemp("cluster")) as started:
        yield started
