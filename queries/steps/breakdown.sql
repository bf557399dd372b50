-- How does each step divide into compute, communication and waiting?
-- One row is a whole step's window, divided into parts that add up to it. Each instant goes to
-- the first part that applies, whichever step launched the work. With several devices, each
-- is divided on its own, and this is their mean.
--
-- @needs profile, steps
-- @column step: The step's number.
-- @column dur_ns: Its window's length.
-- @column compute_ns: A compute kernel runs. In a trace without a device: an op runs. PyTorch's ops do not
--   count inside input or compilation.
-- @column exposed_comm_ns: A collective runs.
-- @column exposed_transfer_ns: A device copy or fill runs.
-- @column input_ns: The host waits for a batch.
-- @column host_ns: The host compiles, or runs an op or a runtime call.
-- @column idle_ns: None of these: Python code, or a wait.
SELECT step, dur_ns, compute_ns, exposed_comm_ns, exposed_transfer_ns, input_ns, host_ns, idle_ns
FROM ml_step_part
ORDER BY step_id;
