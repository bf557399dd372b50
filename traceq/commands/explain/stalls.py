"""Words for the causes that keep the device from computing, fitted to their evidence."""

import re
from collections.abc import Callable

from traceq.base.words import count, duration, printable
from traceq.commands.explain.costs import SYNC, TRANSFERS, Cost, Straggler
from traceq.commands.explain.diagnosis import Diagnosis, Setting, largest, main_part, place, quoted
from traceq.path import graph as kinds

_MANY_ALLOCATIONS = 100
_EXPLICIT_WAIT = re.compile("Synchronize|block_until_ready")
_COMPILED_CALL = re.compile("Torch-Compiled|TorchDynamo|CompiledFunction|triton_")


def diagnose(code: str, cost: Cost, setting: Setting) -> Diagnosis:
    found = _DIAGNOSES[code](cost, setting)
    found.evidence["name"] = cost.main_name
    if line := main_part(cost.by_line, cost.total):
        lead = "The host then spends most" if code == SYNC else "The largest part is"
        found.message += f" {lead} under {place(line)}."
        found.evidence["line"] = line
    step, length = cost.by_step.most_common(1)[0]
    if len(setting.steps) > 2 and length > 0.75 * cost.total:
        found.message += f" Step {step} alone has {duration(length)} of it."
        found.evidence["step"] = step
        if step == setting.steps[0] and code in (kinds.LAUNCH, kinds.QUEUED):
            found.remedy = (
                "That is the first step, so this may be warm-up or the profiler's own start. "
                "Record later steps to tell."
            )
    return found


def _input(cost: Cost, setting: Setting) -> Diagnosis:
    if "SingleProcess" in cost.main_name:
        remedy = "The DataLoader has no workers, so it loads inside the step. Set num_workers."
    elif "MultiProcessing" in cost.main_name:
        remedy = (
            "The DataLoader's workers do not keep up. Add workers if there are idle cores, or "
            "make each sample cheaper to read and decode."
        )
    else:
        remedy = "Prepare the next batch in another thread or process while this step runs."
    message = f"The step waits for its input, in {largest(cost.by_name)}."
    return Diagnosis(message, remedy, "input.wait")


def _compile(cost: Cost, setting: Setting) -> Diagnosis:
    names = largest(cost.by_name)
    if cost.by_step.keys() <= set(setting.steps[:1] or [None]):
        return Diagnosis(
            f"Code is compiled{' in the first step' if setting.steps else ''}: {names}.",
            "If this is the run's warm-up, record later steps. To shorten it, keep a "
            + setting.choose(
                "cache between runs in TORCHINDUCTOR_CACHE_DIR.",
                "cache between runs with jax_compilation_cache_dir.",
            ),
            "path.segments",
        )
    remedy = setting.choose(
        "TORCH_LOGS=recompiles names the guard that failed. If a shape varies, pad it or use "
        "torch._dynamo.mark_dynamic.",
        "JAX_EXPLAIN_CACHE_MISSES=1 names the argument that changed. If a shape varies, pad it.",
    )
    steps = count(len(cost.by_step), "step")
    return Diagnosis(f"Code is compiled again, in {steps}: {names}.", remedy, "compile.recompiles")


def _allocator(cost: Cost, setting: Setting) -> Diagnosis:
    if "Host" in cost.main_name:
        remedy = "Pinning memory is slow. Allocate the pinned buffers once and reuse them."
    elif not setting.is_pytorch:
        remedy = "Leave XLA_PYTHON_CLIENT_ALLOCATOR unset, so that XLA keeps its memory in a pool."
    elif len(cost.by_step) < 2:
        remedy = (
            "If this is the run's start, libraries are setting up and PyTorch's cache of memory is "
            "growing. Record after a few warm-up steps. If not, remove any empty_cache()."
        )
    elif len(cost.parts) > _MANY_ALLOCATIONS * len(cost.by_step):
        remedy = (
            "So many calls bypass PyTorch's cache of memory. Check that "
            "PYTORCH_NO_CUDA_MEMORY_CACHING is unset, and remove any empty_cache()."
        )
    else:
        remedy = (
            "Memory goes back to the driver and is fetched again. Remove any empty_cache(). If "
            "shapes vary or memory is nearly full, set "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        )
    message = f"The host allocates or frees memory, in {largest(cost.by_name)}."
    return Diagnosis(message, remedy, "path.segments")


def _launch(cost: Cost, setting: Setting) -> Diagnosis:
    traits = setting.traits
    lead = (
        "The device waits for the host:"
        if traits.device
        else "The host spends this between computations:"
    )
    message = f"{lead} {largest(cost.by_name)}."
    outside_ops = cost.share_matching(re.compile(f"^{kinds.PYTHON}"))
    if cost.is_mostly_long:
        message += f" Most of it comes in long stretches, of up to {duration(cost.longest)}."
    if _EXPLICIT_WAIT.search(cost.main_name):
        remedy = (
            "The host blocks here while the trace shows no work that it waits for. The runtime's "
            "other threads may be busy, or work is missing. A timeline shows which."
        )
        return Diagnosis(message, remedy, "device.syncs")
    if outside_ops > 0.5 and (cost.is_mostly_long or not traits.device):
        stacks = setting.choose("with_stack=True", "python_tracer_level=1")
        remedy = "This is your own code, or a wait. " + (
            "Move it out of the step, or to another thread."
            if traits.has_stacks
            else f"Record with {stacks} (in traceq.capture, stacks=True) to see which."
        )
        if not setting.is_pytorch:
            remedy += ' If it fetches the batch, mark it with TraceAnnotation("next_batch").'
        return Diagnosis(message, remedy, "python.hot" if traits.has_stacks else "path.segments")
    if cost.is_mostly_long:
        remedy = "A few slow calls cost this, not the number of launches. Look at what they do."
        return Diagnosis(message, remedy, "path.segments")
    if not setting.is_pytorch:
        remedy = "Put more of the step under one jax.jit, or several steps under lax.scan."
    elif traits.uses_graphs:
        remedy = "Part of the step is in a CUDA graph already. Capture these calls too."
    elif traits.is_compiled and cost.share_matching(_COMPILED_CALL) < 0.5:
        remedy = (
            "Part of the step is compiled already, but these calls run outside it. Include them."
        )
    elif traits.is_compiled and traits.device:
        remedy = 'This is compiled already. mode="reduce-overhead" adds CUDA graphs.'
    elif traits.is_compiled:
        remedy = "This is compiled already. Remove graph breaks, or enlarge the batch."
    else:
        remedy = "Launch fewer, larger ops: torch.compile, CUDA graphs or a larger batch."
    if traits.has_stacks:
        remedy += " Recording stacks slows the host, so confirm this without them."
    return Diagnosis(message, remedy, "device.idle_gaps" if traits.device else "ops.top")


def _sync(cost: Cost, setting: Setting) -> Diagnosis:
    message = (
        f"The host blocks on the device and then has nothing queued, after {largest(cost.by_name)}."
    )
    if _EXPLICIT_WAIT.search(cost.main_name):
        remedy = "Remove this explicit wait, or wait only every few steps."
    elif re.search(r"aten::(to|_to_copy|copy_)\b|Memcpy", cost.main_name):
        remedy = "This copy blocks. Use pinned memory and non_blocking=True, or avoid the copy."
    else:
        remedy = "Keep this value on the device, or read it only every few steps."
    return Diagnosis(message, remedy, "device.syncs")


def _queued(cost: Cost, setting: Setting) -> Diagnosis:
    traits = setting.traits
    if cost.is_mostly_long:
        message = (
            f"Nothing on the path runs for up to {duration(cost.longest)} at a time, "
            f"before {largest(cost.by_name, 2)}."
        )
        if traits.uses_graphs:
            remedy = (
                "The profiler may have missed kernels inside CUDA graphs, so the device may well "
                "be busy. Record once without graphs to tell."
            )
        else:
            remedy = (
                "The trace does not show what it waits for. Look for another process on the "
                f"{'device' if traits.device else 'same cores'}, or for earlier work."
            )
        return Diagnosis(message, remedy, "path.segments")
    mean = duration(cost.total / len(cost.parts))
    message = (
        f"Launched work waits to start, in {count(len(cost.parts), 'gap')} of {mean} on average."
    )
    if traits.uses_graphs or not setting.is_pytorch or not traits.device:
        remedy = "Every kernel pays this gap, so only fewer and larger kernels help."
    else:
        remedy = "Every kernel pays this gap. Fewer and larger kernels, or CUDA graphs, shorten it."
    return Diagnosis(message, remedy, "path.segments")


def _transfers(cost: Cost, setting: Setting) -> Diagnosis:
    name = cost.main_name
    if setting.traits.device == "TPU":
        remedy = (
            "There is too little compute to hide XLA's copies behind. If they offload to the host, "
            "offload less. Otherwise look up their operands in the HLO."
        )
    elif "Pageable" in name:
        remedy = setting.choose(
            "The host's memory is not pinned. Use pin_memory=True and non_blocking=True.",
            "Call jax.device_put on the next batch before this step ends.",
        )
    elif re.search("HtoD|H2D", name):
        remedy = "Copy the next batch during this step, on another stream, or send fewer bytes."
    elif re.search("DtoH|D2H", name):
        remedy = "Bring less back to the host, or do so only every few steps."
    elif re.match("cuda|hip", name):
        remedy = "The host spends this inside the call, as it does when its memory is not pinned."
    elif "emset" in name:
        remedy = "These fill buffers with zeros. Avoid zeroing what is overwritten anyway."
    else:
        remedy = setting.choose(
            "These copies stay on the devices. Look for clone, contiguous, cat and copy_.",
            "These copies stay on the devices. Donate the arguments that a step replaces.",
        )
    message = f"The step waits for copies: {largest(cost.by_name)}."
    return Diagnosis(message, remedy, "device.copies")


def _communication(cost: Cost, setting: Setting) -> Diagnosis:
    message = f"Communication is not hidden behind compute: {largest(cost.by_name)}."
    name = re.sub("[-_]", "", cost.main_name.lower())
    if setting.lacks_ranks:
        remedy = (
            "This includes waiting for ranks whose traces are not here. Give the whole job's "
            "directory to tell a slow rank from a slow network."
        )
    elif not setting.is_pytorch:
        remedy = "Shard so that less is exchanged, or give each device more work for each exchange."
    elif "allreduce" in name:
        remedy = (
            "If these are gradients, reduce them in bf16, or less often by accumulating under "
            "no_sync(). Otherwise compare their bandwidth with the link's."
        )
    elif "allgather" in name or "reducescatter" in name:
        remedy = "With FSDP, prefetch the next layer's weights, or shard within a node only."
    else:
        remedy = "Start them earlier with async_op=True and wait later, or send fewer bytes."
    return Diagnosis(message, remedy, "comm.summary")


_DIAGNOSES: dict[str, Callable[[Cost, Setting], Diagnosis]] = {
    kinds.INPUT: _input,
    kinds.COMPILE: _compile,
    kinds.ALLOCATOR: _allocator,
    kinds.LAUNCH: _launch,
    kinds.QUEUED: _queued,
    kinds.COMMUNICATION: _communication,
    SYNC: _sync,
    TRANSFERS: _transfers,
}
_DOING = {
    kinds.INPUT: "waiting for input",
    kinds.COMPILE: "compiling",
    kinds.ALLOCATOR: "allocating memory",
    kinds.QUEUED: "waiting to start work",
    kinds.COMPUTE: "computing",
    TRANSFERS: "copying",
}


def diagnose_straggler(slow: Straggler, setting: Setting) -> Diagnosis:
    who = printable(slow.trace) if slow.rank is None else f"rank {slow.rank}"
    message = (
        f"The others wait for {who}, which comes last to {slow.came_last:,} of "
        f"{count(slow.collectives, 'collective')}. It spends longer than they do "
        f"{_DOING.get(slow.code, 'on the host')}, above all: {quoted(slow.doing.main_name)}."
    )
    remedy = (
        "Either it has more work, or its device is slower. Compare its batch and its clocks."
        if slow.code == kinds.COMPUTE
        else _DIAGNOSES[slow.code](slow.doing, setting).remedy
    )
    evidence = {"rank": slow.rank, "trace": slow.trace, "doing": slow.code}
    return Diagnosis(message, remedy, "ranks.stragglers", evidence | {"name": slow.doing.main_name})
