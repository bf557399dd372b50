"""JAX's workloads on a GPU."""

import time
from pathlib import Path

import jax
import jax.numpy as jnp

from benchmarks.experiments.rounds import STEPS, decode, take_turns

ROWS, WIDTH = 16384, 4096
# The layers, and the files that the loader inflates: before the change, and after it.
WORKLOADS = {
    "gpu_jax_loader": ((8, 4), (8, 0)),
    "gpu_jax_hidden_loader": ((16, 1), (4, 1)),
    "gpu_jax_sync": ((16, 1), (16, 1)),
}


@jax.jit
def train(weights: list[jax.Array], batch: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    def loss(weights: list[jax.Array]) -> jax.Array:
        hidden = batch
        for each in weights:
            hidden = jnp.tanh(hidden @ each)
        return hidden.astype(jnp.float32).mean()

    value, gradients = jax.value_and_grad(loss)(weights)
    return [each - 1e-3 * slope for each, slope in zip(weights, gradients, strict=True)], value


def record(workload: str, changed: bool, directory: Path) -> float:
    layers, files = WORKLOADS[workload][changed]
    batch = jax.random.normal(jax.random.key(0), (ROWS, WIDTH), jnp.bfloat16)
    weights = [batch[:WIDTH] / WIDTH**0.5 for _ in range(layers)]
    for _ in range(2):
        weights, _ = jax.block_until_ready(train(weights, batch))
    with jax.profiler.trace(directory):
        began = time.perf_counter()
        for number in range(STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                with jax.profiler.TraceAnnotation("next_batch"):
                    if files:
                        decode(1, WIDTH, files)
                weights, loss = train(weights, batch)
                if workload == "gpu_jax_sync" and not changed:
                    float(loss)
        jax.block_until_ready(weights)
        ended = time.perf_counter()
    return (ended - began) / STEPS


if __name__ == "__main__":
    take_turns(record)
