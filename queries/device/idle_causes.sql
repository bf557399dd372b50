-- Why is each device idle?
-- One row is a device and a cause of its idle time, the costliest first.
--
-- @needs kernels
-- @param steps STEPS = 'all': Which steps: `whole`, `all` or `FIRST:LAST`.
-- @column device: The device's number.
-- @column cause: The first that applies. `queued`: the next work was already launched, or waited
--   for over half of the gap and over 100 µs. `input`, `compile`: the host spent over half of the
--   gap on that. `sync`: the host had waited for the device, and so had nothing queued. `launch`:
--   the host was too slow to launch. `unknown`: the launch is not in the trace.
-- @column gaps: How many gaps.
-- @column idle_ns: Their total length.
SELECT device, cause, count(*) AS gaps, sum(dur) AS idle_ns
FROM ml_idle_gap
WHERE ml_in_steps!(step_id, $steps)
GROUP BY device, cause
ORDER BY device, idle_ns DESC, cause;
