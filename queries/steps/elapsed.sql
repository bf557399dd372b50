-- One row is a whole step, with the time that it took once the work that it launched is counted.
-- That is longer than its marker if the host runs ahead, as in JAX without `block_until_ready`.
--
-- @needs steps
-- @column step: The step's number.
-- @column dur_ns: Its marker's length.
-- @column elapsed_ns: From its start, or the end of earlier steps' work if that is later, to the end
--   of its own work; at least `dur_ns`. NULL if the trace ends while its work is still queued.
SELECT step, dur AS dur_ns, elapsed AS elapsed_ns FROM _step_elapsed ORDER BY step_id;
