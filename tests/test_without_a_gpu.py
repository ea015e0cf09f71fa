"""What can be known of the GPU code without a GPU. None of it says that it runs on one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
# The interpreter's share, what needs faiss-gpu, and slow repeats of the cases in float32.
LEFT_OUT = "not (fused or faiss_searches or float16-transgnn or sparse-transgnn)"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    pytest.importorskip("triton")
    cache = tmp_path_factory.mktemp("cache")
    kept = {name: x for name, x in os.environ.items() if name != "TRITON_INTERPRET"}
    paths = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
    return kept | {"XDG_CACHE_HOME": str(cache), "OMP_NUM_THREADS": "1", "PYTHONPATH": paths}


def side_by_side(commands):
    """Take pairs of Python's arguments and environment; return each one's output."""

    def output(pair):
        command = [sys.executable, *map(str, pair[0])]
        done = subprocess.run(
            command, env=pair[1], capture_output=True, text=True, cwd=TESTS.parent
        )
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
        return done.stdout

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(output, commands))


def compiled(environment, *listed):
    """Return the kernels that were compiled for each card, all within its shared memory."""
    commands = [([TESTS / "compiling.py", card, *listed], environment) for card in (75, 80, 90)]
    return [{tuple(x.split()[:2]) for x in text.splitlines()} for text in side_by_side(commands)]


def test_every_kernel_compiles_and_fits_at_its_usual_and_its_largest_sizes(environment):
    turing, ampere, hopper = compiled(environment)
    files = (TESTS.parent / "pipeline" / "transgnn" / "kernels").glob("*_triton.py")
    assert {module.rpartition(".")[2] for module, _ in hopper} == {file.stem for file in files}
    assert ampere == hopper
    assert turing == {kernel for kernel in hopper if "top_k" not in kernel[0]}


def test_the_gpu_tests_pass_on_a_pretended_gpu_and_all_that_they_launch_compiles(
    environment, tmp_path
):
    if not (tool := os.environ.get("TRANSGNN_PRETEND_GPU")):
        pytest.skip("TRANSGNN_PRETEND_GPU does not name the script pretend-gpu")
    pretended = [tool, "pytest", "-p", "pretending", "-p", "no:cacheprovider", "-q", "-m", "gpu"]
    listing = environment | {"TRANSGNN_LIST_VARIANTS": str(listed := tmp_path / "variants.jsonl")}
    # Triton's interpreter is slow and lacks bfloat16, so few tests run the kernels themselves.
    interpreting = environment | {"PRETEND_FLOAT32": "1"}
    others = [f"tests/{name}" for name in ("loader", "infer", "preprocess", "tasks", "train")]
    outputs = side_by_side(
        [
            ([*pretended, "tests/gpu/test_runs.py", "tests/gpu/test_steps.py"], listing),
            (
                [*pretended, *(f"tests/gpu/test_{x}.py" for x in ("events", "database", "live"))],
                listing,
            ),
            ([*pretended, *others, "-k", LEFT_OUT], environment),
            ([*pretended, "tests/gpu/test_proof.py"], interpreting),
        ]
    )
    assert all(" passed" in text and "no GPU" not in text for text in outputs)
    assert all(len(kernels) >= 6 for kernels in compiled(environment, listed))
