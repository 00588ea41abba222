"""Under a limit that a shell or a batch system sets, what does not fit is refused in one line."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl import InputError
from bayes_fl.utils._machine import refusing_what_does_not_fit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")


def limited(flag, *command, cwd):
    script = f'ulimit {flag} 4000000; exec "$@"'
    return subprocess.run(
        ["bash", "-c", script, "bash", *command], cwd=cwd, capture_output=True, text=True
    )


@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_the_limit_is_named_and_a_smaller_problem_runs(flag, executable, tmp_path):
    export = [
        executable,
        "export",
        "--d",
        "1100",
        "--k",
        "5",
        "--noise-var",
        "1",
        "--out",
        "data.npz",
        "--n",
    ]
    refused = limited(flag, *export, "1e6", cwd=tmp_path)
    assert refused.returncode == 2
    (line,) = refused.stderr.splitlines()
    assert "needs about 4.4 GB" in line and f"`ulimit {flag}` allows this process 4.1 GB" in line
    assert limited(flag, *export, "100", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("library", [np, jnp])
def test_an_allocation_that_no_estimate_foresaw_is_refused_too(library):
    with pytest.raises(InputError, match="not enough memory"), refusing_what_does_not_fit():
        np.asarray(library.zeros((2**28, 2**28), "float32"))  # more than any address space
    with pytest.raises(TypeError), refusing_what_does_not_fit():
        library.zeros("many")
