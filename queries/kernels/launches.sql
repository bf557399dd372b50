-- Does the host launch kernels quickly enough?
-- One row is a stream, with how long its kernels waited and how many waited at once. A short wait
-- and a shallow queue mean that the host is barely keeping up.
--
-- @needs kernels, launches
-- @column device: The device's number.
-- @column stream: The stream's number.
-- @column kernels: Kernels whose launch is in the trace.
-- @column median_call_ns: The length of the launch call on the host.
-- @column median_latency_ns: From the call's end to the kernel's start; 0 if it starts sooner.
-- @column max_latency_ns: The longest such wait.
-- @column mean_queue_depth: Kernels launched and not yet started, just after a launch.
-- @column max_queue_depth: The most there were.
WITH
  kernel AS MATERIALIZED (
    SELECT device, stream, max(ts, launch_ts) AS ts, launch_ts, launch_dur,
      max(0, ts - launch_ts - launch_dur) AS latency
    FROM ml_kernel
    WHERE launch_id IS NOT NULL
  ),
  edge AS (
    SELECT device, stream, launch_ts AS ts, 1 AS change, launch_dur, latency FROM kernel
    UNION ALL
    SELECT device, stream, ts, -1, NULL, NULL FROM kernel
  ),
  queue AS (SELECT *, sum(change) OVER (PARTITION BY device, stream ORDER BY ts) AS depth FROM edge)
SELECT
  device,
  stream,
  count(*) AS kernels,
  CAST(round(percentile(launch_dur, 50)) AS INT) AS median_call_ns,
  CAST(round(percentile(latency, 50)) AS INT) AS median_latency_ns,
  max(latency) AS max_latency_ns,
  avg(depth) AS mean_queue_depth,
  max(depth) AS max_queue_depth
FROM queue
WHERE change = 1
GROUP BY device, stream
ORDER BY device, stream;
