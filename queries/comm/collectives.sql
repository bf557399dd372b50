-- Which collectives ran, how large were they, and how fast?
-- One row is a collective, in time order. Its length includes waiting for other ranks, so these
-- bandwidths are lower bounds. They are in decimal units.
--
-- @needs collectives
-- @column step: The step that launched it.
-- @column collective: Such as `all_reduce`.
-- @column group_name: The process group.
-- @column group_size: Its ranks.
-- @column dtype: The element type.
-- @column bytes: The larger of its input and output.
-- @column start_ns: Its start.
-- @column dur_ns: Its length. NULL if it did not finish.
-- @column algorithm_bytes_per_s: Bytes over length.
-- @column bus_bytes_per_s: That times 2(n-1)/n for all-reduce, and (n-1)/n for all-gather,
--   reduce-scatter and all-to-all, where n is the group's size.
-- @column name: The kernel or host op.
SELECT
  step,
  collective,
  group_name,
  group_size,
  dtype,
  bytes,
  ts AS start_ns,
  nullif(dur, -1) AS dur_ns,
  1e9 * bytes / max(dur, 0) AS algorithm_bytes_per_s,
  1e9 * bytes / max(dur, 0) * CASE
    WHEN collective = 'all_reduce' THEN 2.0 * (group_size - 1) / group_size
    WHEN collective IN ('all_gather', 'reduce_scatter', 'all_to_all') THEN (group_size - 1.0) / group_size
    WHEN collective IN ('broadcast', 'send_recv') THEN 1
  END AS bus_bytes_per_s,
  name
FROM ml_collective
ORDER BY ts, id;
