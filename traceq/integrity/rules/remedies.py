"""The profilers' settings that more than one finding recommends."""

KINETO_BUFFER = (
    "Record fewer steps, or enlarge Kineto's GPU buffers (on ROCm, set ROCTRACER_MAX_EVENTS):\n"
    "  echo ACTIVITIES_MAX_GPU_BUFFER_SIZE_MB=1024 > kineto.conf\n"
    "  export KINETO_CONFIG=$PWD/kineto.conf"
)
KINETO_CUPTI = (
    "Ask for device activity, run one profiler at a time (not under nsys), and check that CUPTI "
    "can be loaded and has permission:\n"
    "  torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])"
)
PY_SPY_IDLE = (
    "py-spy leaves out threads that are waiting, as all are in a hang, unless it is told not to:\n"
    "  py-spy record --idle --threads --subprocesses -f speedscope -o rank_0.json --pid PID"
)
_XLA_OPTIONS = "  options = jax.profiler.ProfileOptions()\n"
_XLA_START = "\n  jax.profiler.start_trace(log_dir, profiler_options=options)"
XLA_GPU_LIMITS = (
    "Record fewer steps, or raise the GPU tracer's limits:\n"
    f"{_XLA_OPTIONS}"
    '  options.advanced_configuration = {"gpu_max_callback_api_events": 16_000_000,\n'
    '                                    "gpu_max_activity_api_events": 16_000_000}'
    f"{_XLA_START}"
)
XLA_CUPTI = (
    "Check that libcupti can be loaded and has permission, and that no other profiler runs. On "
    "TPU, record a shorter window. To make such a failure an error:\n"
    f"{_XLA_OPTIONS}  options.raise_error_on_start_failure = True{_XLA_START}"
)
XLA_TPU = (
    "The lost span looks idle. Record fewer steps, or fewer chips:\n"
    f"{_XLA_OPTIONS}"
    '  options.advanced_configuration = {"tpu_num_chips_to_profile_per_task": 1}'
    f"{_XLA_START}"
)


def for_no_device_data(producer: str) -> str:
    return XLA_CUPTI if producer == "jax" else KINETO_CUPTI


def for_lost_device_data(producer: str) -> str:
    return XLA_GPU_LIMITS if producer == "jax" else KINETO_BUFFER
