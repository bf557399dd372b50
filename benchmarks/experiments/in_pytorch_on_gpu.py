"""PyTorch's workloads on a GPU. Each takes whether the change is made, and returns its step."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from benchmarks.experiments.rounds import STEPS, decode, take_turns

Step = Callable[[], object]
ROWS, WIDTH = 16384, 4096
SKIPPED = 3


def on_gpu(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def training(count: int, width: int = WIDTH) -> Callable[[torch.Tensor], torch.Tensor]:
    linear = {"bias": False, "device": "cuda", "dtype": torch.bfloat16}
    model = nn.Sequential(
        *(nn.Sequential(nn.Linear(width, width, **linear), nn.Tanh()) for _ in range(count))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def train(batch: torch.Tensor) -> torch.Tensor:
        loss = model(batch).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return train


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, files: int) -> None:
        self.files = files

    def __iter__(self) -> Iterator[torch.Tensor]:
        return (torch.from_numpy(decode(1, WIDTH, self.files)) for _ in itertools.count())


def fed(layers: int, files: int, workers: int) -> Step:
    train, batch = training(layers), on_gpu(ROWS, WIDTH)
    loader = torch.utils.data.DataLoader(Batches(files), None, num_workers=workers, pin_memory=True)
    batches = iter(loader)
    return lambda: train(batch + next(batches).to("cuda", non_blocking=True).bfloat16())


def gpu_loader(changed: bool) -> Step:
    return fed(layers=8, files=4, workers=8 if changed else 0)


def gpu_hidden_loader(changed: bool) -> Step:
    return fed(layers=4 if changed else 16, files=1, workers=0)


def gpu_sync(changed: bool) -> Step:
    train, batch, scores = training(8), on_gpu(ROWS, WIDTH), torch.randn(50_000).tolist()

    def step() -> None:
        loss = train(batch)
        if not changed:
            loss.item()
        sorted(scores)

    return step


def gpu_launch(changed: bool) -> Step:
    train, batch = training(32, width=1024), on_gpu(4096, 1024)
    if not changed:
        return lambda: train(batch)
    with torch.cuda.stream(torch.cuda.Stream()):
        train(batch)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        train(batch)
    # The graph does not keep the model and the batch alive.
    return lambda keep=(train, batch): graph.replay()


def gpu_smaller_batch(changed: bool) -> Step:
    train, batch = training(32, width=1024), on_gpu(8192 if changed else 65536, 1024)
    return lambda: train(batch)


def copying(layers: int, stream: torch.cuda.Stream) -> Step:
    """The next batch comes from pinned memory, and two buffers take turns to hold it."""
    train, stored = training(layers), on_gpu(4, ROWS, WIDTH).cpu().pin_memory()
    buffers, main = [on_gpu(4, ROWS, WIDTH) for _ in range(2)], torch.cuda.current_stream()

    def step() -> None:
        main.wait_stream(stream)
        stream.wait_stream(main)
        buffers.reverse()
        with torch.cuda.stream(stream):
            buffers[1].copy_(stored, non_blocking=True)
        train(buffers[0][0])

    return step


def gpu_transfers(changed: bool) -> Step:
    return copying(8, torch.cuda.Stream() if changed else torch.cuda.current_stream())


def gpu_hidden_copy(changed: bool) -> Step:
    return copying(2 if changed else 8, torch.cuda.Stream())


def gpu_allocator(changed: bool) -> Step:
    train, batch = training(8), on_gpu(ROWS, WIDTH)

    def step() -> None:
        train(batch)
        if not changed:
            torch.cuda.empty_cache()

    return step


def gpu_slower_op(changed: bool) -> Step:
    train, batch = training(4), on_gpu(ROWS, WIDTH)
    heads = on_gpu(8, 64 if changed else 32, 4096, 128)

    def step() -> None:
        nn.functional.scaled_dot_product_attention(heads, heads, heads)
        train(batch)

    return step


def record(workload: str, changed: bool, directory: Path) -> float:
    """The host may run ahead, so the steps are timed by events on the device."""
    step = globals()[workload](changed)
    ends = [torch.cuda.Event(enable_timing=True) for _ in range(SKIPPED + STEPS)]
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=0, warmup=SKIPPED, active=STEPS, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(f"{directory}/rank0.json"),
    ) as profiler:
        for end in ends:
            step()
            end.record()
            profiler.step()
    return ends[SKIPPED - 1].elapsed_time(ends[-1]) / 1000 / STEPS


if __name__ == "__main__":
    take_turns(record)
