-- How long does each step take, with the work that it launched?
-- One row is a whole step, with the time that it took once the work that it launched is counted.
-- That is longer than its marker if the host runs ahead, as in JAX without `block_until_ready`.
--
-- @needs steps
-- @column step: The step's number.
-- @column dur_ns: Its marker's length.
-- @column elapsed_ns: Its window's length, as in `ml_window`. NULL if the trace ends while its work is
--   still queued.
SELECT marker.step, marker.dur AS dur_ns, iif(timed.is_whole, timed.dur, NULL) AS elapsed_ns
FROM ml_step AS marker JOIN ml_window AS timed USING (step_id)
WHERE marker.is_whole
ORDER BY step_id;
