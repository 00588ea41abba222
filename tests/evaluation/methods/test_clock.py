"""What the clock counts and what it leaves out, against the kernel's own accounts."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from evaluation.methods import Clock

WORK = 0.2  # processor seconds


def work():
    began = time.thread_time()
    while time.thread_time() - began < WORK:
        pass


def test_it_counts_every_thread_and_child_but_no_waiting():
    child = f"import time\nwhile time.process_time() < {WORK}: pass"
    with Clock() as clock, ThreadPoolExecutor() as pool:
        pool.submit(work).result()
        subprocess.run([sys.executable, "-c", child], check=True)
        time.sleep(4 * WORK)
    assert 1.8 * WORK < clock.seconds < 4 * WORK


def test_it_leaves_out_tracing_and_compiling():
    @jax.jit
    def inner(x):
        work()  # runs while JAX traces, within the trace of `outer`
        return jnp.sin(x)

    outer = jax.jit(lambda x: inner(x) + 1)
    with Clock() as clock:
        outer(np.ones(3)).block_until_ready()
        work()
    assert WORK <= clock.seconds < 1.8 * WORK
