-- One row is a stretch in which a device ran nothing, the longest first. The cause is what
-- coincided with it; `device.idle_causes` defines each.
--
-- @needs kernels
-- @param limit = 20: How many rows, up to 1,000.
-- @column device: The device's number.
-- @column start_ns: When the gap began.
-- @column gap_ns: Its length.
-- @column step: The step under way in its middle.
-- @column cause: `queued`, `input`, `compile`, `sync`, `launch` or `unknown`.
-- @column host_activity: The shortest span on the host that covers over half of it.
-- @column next_kernel: The work that ended it.
SELECT
  device,
  ts AS start_ns,
  gap.dur AS gap_ns,
  _step_number!(gap.step_id) AS step,
  cause,
  activity.name AS host_activity,
  next_name AS next_kernel
FROM _long_gap AS gap LEFT JOIN _gap_activity AS activity USING (gap_id)
ORDER BY gap.dur DESC, ts, device
LIMIT $limit;
