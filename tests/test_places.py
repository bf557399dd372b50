"""Stages and peers are found though ranks or events are missing. Times are in µs."""

import pytest
from builders import US, call, kernel, kineto, step

import traceq
from traceq.query.dataset import Dataset

STAGES, REPLICAS, STEPS, WIRE = 4, 2, 3, 100
RANKS = range(STAGES * REPLICAS)
COMPUTE, NCCL = 7, 20


def one_step(work, has_rings=False):
    """Each rank's kernels, as one batch goes forward and back. `work` has a pass's lengths."""
    kernels, free = {rank: [] for rank in RANKS}, dict.fromkeys(RANKS, 50)

    def run(rank, name, stream, end, args):
        kernels[rank].append((name, stream, free[rank], end, args))
        free[rank] = end

    def meet(kind, name, args_of):
        end = max(free[rank] for rank in args_of) + WIRE
        for rank, args in args_of.items():
            run(rank, name, NCCL, end, {"Collective name": kind, **args})

    def pass_on(source, target, group):
        named = {"Process Group Name": group}
        receive = {"Collective name": "recv", "Src Rank": source, **named}
        meet(
            "send",
            "ncclDevKernel_SendRecv",
            {source: {"Dst Rank": target, **named}, target: receive},
        )

    way = [*range(STAGES), *reversed(range(STAGES))]
    for stage, following in zip(way, [*way[1:], way[-1]], strict=True):
        ranks = RANKS[stage * REPLICAS :][:REPLICAS]
        for rank in ranks:
            run(rank, "gemm", COMPUTE, free[rank] + work.get(rank, 2000), {})
        for source, target in (ranks, ranks[::-1]) * has_rings:
            pass_on(source, target, f"context {stage}")
        for rank in ranks if following != stage else ():
            pass_on(rank, rank + (following - stage) * REPLICAS, "pipeline")
    for group in [*(RANKS[at : at + REPLICAS] for at in RANKS[::REPLICAS]), RANKS]:
        named = {"Process Group Ranks": str(list(group))}
        meet("allreduce", "ncclDevKernel_AllReduce_Sum", dict.fromkeys(group, named))
    return kernels, max(free.values()) + 10


@pytest.fixture
def job(save):
    def saved(work=None, missing=(), lost=lambda rank, number, at: False, steps=STEPS, **options):
        kernels, length = one_step(work or {}, **options)
        for rank in RANKS:
            events = []
            for number, now in enumerate(range(0, steps * length, length)):
                events += [step(number, now, length)]
                events += [call("cudaDeviceSynchronize", now + 40, length - 45)]
                for at, (name, stream, start, end, args) in enumerate(kernels[rank]):
                    both = kernel(name, now + start, end - start, now + 2 * at + 1, stream, **args)
                    events += [] if lost(rank, number, at) else both
            path = save(kineto(events, rank=rank, world_size=len(RANKS)), f"job/rank{rank}.json")
            if rank in missing:
                path.unlink()
        return path.parent

    return saved


def places(path):
    """The ranks of each stage, and the groups of peers."""
    model = Dataset(path).to_replay().job
    numbers = [rank.number for rank in model.ranks]
    stages = dict(zip(numbers, model.places.stage.tolist(), strict=True))
    return stages, [[numbers[at] for at in group] for group in model.places.peers]


def codes(path):
    return {cause.code: cause for cause in traceq.explain(path, jobs=1).causes}


def test_a_wait_for_the_first_batch_is_part_of_the_first_step(job):
    assert traceq.explain(job(steps=1), jobs=1).step_ns == one_step({})[1] * US


def test_copies_beside_older_work_do_not_begin_the_first_step(save):
    events = [step(0, 0, 900), kernel("gemm", 15_000, 20_000, 1)]
    for n in range(400):
        events += kernel("Memcpy HtoD", 10 + 40 * n, 40, 3 + 2 * n, NCCL, "gpu_memcpy")
    assert traceq.explain(save(kineto(*events))).step_ns == 20_000 * US


@pytest.mark.parametrize("missing", [(), (3,), (2, 3), (3, 5), (0,)])
def test_stages_are_followed_through_missing_ranks(job, missing):
    stages, _ = places(job(missing=missing))
    assert stages == {rank: rank // REPLICAS for rank in RANKS if rank not in missing}


def test_a_ring_within_each_stage_is_no_pipeline(job):
    stages, _ = places(job(has_rings=True))
    assert stages == {rank: rank // REPLICAS for rank in RANKS}


def test_a_lost_first_receive_moves_no_rank(job):
    stages, _ = places(job(lost=lambda *event: event == (2, 0, 0)))
    assert stages == {rank: rank // REPLICAS for rank in RANKS}


def test_without_the_first_stage_a_long_last_one_is_no_straggler(job):
    path = job({6: 4000, 7: 4000}, missing=(0, 1))
    assert places(path)[1] == [[2, 3], [4, 5], [6, 7]]
    assert not {"straggler", "imbalance"} & codes(path).keys()


@pytest.mark.filterwarnings("ignore::traceq.TruncatedTraceWarning")
def test_a_slow_rank_is_named_though_a_missing_one_hides_its_cost(job):
    assert codes(job({5: 4000}))["straggler"].evidence["rank"] == 5
    part = job({5: 4000}, missing=(3,))
    assert "Slower than their peers: rank 5." in traceq.explain(part, jobs=1).summary
    ranks = traceq.load(part, jobs=1).run("ranks.stragglers").dropna(subset="verdict")
    assert ranks[["rank", "verdict"]].values.tolist() == [[5, "slower than the peers here"]]


def test_one_stage_alone_does_not_give_a_stragglers_full_cost(samples):
    paths = [samples / f"pipelines/one_slow_gpu/rank{rank}.json.gz" for rank in range(4)]
    summary = traceq.explain(paths, jobs=1).summary
    assert "rank 0. Without the missing ranks, the full cost cannot be told" in summary


@pytest.mark.filterwarnings("ignore::traceq.TruncatedTraceWarning")
def test_a_rank_whose_evening_out_saves_nothing_is_not_named(samples):
    paths = [samples / f"pipelines/uneven_sequences/rank{rank}.json.gz" for rank in (8, 24)]
    verdicts = traceq.load(paths, jobs=1).run("ranks.stragglers")["verdict"]
    assert verdicts.dropna().tolist() == ["no rank stands out"]


def test_a_bubble_is_taken_out_of_the_messages_to_a_missing_rank_too(job):
    whole = codes(job({6: 4000, 7: 4000}))["bubble"].saving_ns
    part = codes(job({6: 4000, 7: 4000}, missing=(3,)))["bubble"].saving_ns
    assert part == pytest.approx(whole, rel=0.1)
