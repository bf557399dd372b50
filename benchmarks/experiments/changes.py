"""Each workload's change, and the options with which `whatif` predicts it."""

from typing import NamedTuple


class Experiment(NamedTuple):
    change: str
    # `explain` should name the cause that is taken out as the first stall.
    without: str | None = None
    scale: str | None = None
    ranks: int = 1
    steps: str | None = None


ON_CPU = {
    "loader": Experiment("A `DataLoader` gets a worker", "input"),
    "jax_loader": Experiment("JAX: batches are decoded beforehand", "input", steps="1:7"),
    "jax_hidden_loader": Experiment(
        "JAX: 16 layers become 4, and a hidden loader comes out",
        scale="class=compute:0.25",
        steps="1:7",
    ),
    "slow_rank": Experiment("DDP: a rank's double batch is halved", "straggler", ranks=2),
    "slower_op": Experiment("Attention gets twice the heads", scale="name=*attention*:2"),
    "gpipe": Experiment("GPipe: 4 + 8 layers become 4 + 4", None, "class=compute,rank=1:0.5", 2),
    "1f1b": Experiment("1F1B: 4 + 8 layers become 4 + 4", None, "class=compute,rank=1:0.5", 2),
    "1f1b_past_even": Experiment(
        "1F1B: 4 + 8 layers become 4 + 2", None, "class=compute,rank=1:0.25", 2
    ),
    "host": Experiment("A sort in Python is removed", "host"),
    "garbage": Experiment("`gc.freeze()` empties each step's `gc.collect()`", "gc"),
    "checkpoint": Experiment("`torch.save` in every fourth step is removed", "checkpoint"),
    "evaluation": Experiment("An evaluation in every fourth step is removed", "occasional"),
    "warm_up": Experiment("A lazy table is made before the recording", "warm-up"),
}
ON_GPU = {
    "gpu_loader": Experiment("A `DataLoader` gets 8 workers", "input"),
    "gpu_hidden_loader": Experiment(
        "16 layers become 4, and a hidden loader comes out", scale="class=compute:0.25"
    ),
    "gpu_sync": Experiment("`loss.item()` is removed", "sync"),
    "gpu_launch": Experiment("The step becomes a CUDA graph", "launch"),
    "gpu_smaller_batch": Experiment(
        "The batch shrinks to an eighth, and the host comes out", scale="class=compute:0.125"
    ),
    "gpu_transfers": Experiment("The batch is copied on a second stream", "transfers"),
    "gpu_hidden_copy": Experiment(
        "8 layers become 2, and that copy comes out", scale="class=compute:0.25"
    ),
    "gpu_allocator": Experiment("`empty_cache()` is removed", "allocator"),
    "gpu_slower_op": Experiment("Attention gets twice the heads", scale="category=attention:2"),
    "gpu_jax_loader": Experiment("JAX: batches are decoded beforehand", "input"),
    "gpu_jax_hidden_loader": Experiment(
        "JAX: 16 layers become 4, and a hidden loader comes out", scale="class=compute:0.25"
    ),
    "gpu_jax_sync": Experiment("JAX: `float(loss)` is removed", "sync"),
}
EXPERIMENTS = ON_CPU | ON_GPU
