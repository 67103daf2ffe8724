"""Training on a real Ray cluster of two nodes: `make test-cluster`."""

import os
import subprocess
import sys

import pytest

# A starting cluster binds the machine's outward address and may query cloud metadata services,
# so it gets a network with only loopback. Its own process namespace ends all that it starts.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]
# Ray lowers its workers' priority, which starves them on a busy machine.
RAY_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
# Any machine exceeds this threshold, so Ray's memory monitor kills workers that allocate nothing.
LOW_MEMORY_SETTINGS = {"RAY_memory_usage_threshold": "0.001"}


@pytest.mark.parametrize(
    ("scenario", "settings"), [("lost_node", {}), ("out_of_memory", LOW_MEMORY_SETTINGS)]
)
@pytest.mark.timeout(900)
@pytest.mark.slow
def test_cluster_scenario(request, tmp_path, scenario, settings):
    if not request.config.getoption("--cluster"):
        pytest.skip("needs --cluster, Linux and the ray extra")
    subprocess.run(
        [*ISOLATED, sys.executable, "-m", "tests.support.cluster", str(tmp_path), scenario],
        env=os.environ | RAY_SETTINGS | settings | {"HOME": str(tmp_path)},
        cwd=request.config.rootpath,
        check=True,
    )
