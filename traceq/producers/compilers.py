"""The spans in which JAX and `torch.compile` compile."""

COMPILES = (
    "backend_compile",
    "backend_compile_and_load",
    "dynamo",
    "entire_frame_compile",
    "_compile.compile_inner (dynamo_timed)",
    "_compile.<locals>.compile_inner (dynamo_timed)",
    "compile_fx.<locals>.bw_compiler (dynamo_timed)",
    "backward._backward_impl (dynamo_timed)",
)
