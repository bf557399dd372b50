-- Work that runs apart from the call that asked for it: on a device, or on XLA's CPU threads.
CREATE TABLE _async_work AS
SELECT step_id, ts, dur, launch_id IS NOT NULL OR launch_ts IN (SELECT ts FROM _xla_call) AS has_launch
FROM _device_event
UNION ALL
SELECT step_id, ts, max(dur, 0), launch_ts IN (SELECT ts FROM _xla_call)
FROM _launched_op
WHERE (SELECT producer FROM ml_trace) = 'jax';

-- A host that runs ahead ends its markers early. A step then lasts from the end of the earlier
-- steps' work to the end of its own.
--
--   markers  [0][1][2]
--   device     [0--------][1--------][2--------]
--   elapsed  |0----------|1---------|2---------|
CREATE TABLE _step_elapsed AS
WITH
  work AS MATERIALIZED (
    SELECT step_id, min(ts) AS work_start, max(ts + dur) AS work_end
    FROM _async_work
    WHERE step_id IS NOT NULL
    GROUP BY step_id
  ),
  queued AS (
    SELECT
      *,
      max(work_end) OVER (ORDER BY step_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS busy_until
    FROM ml_step LEFT JOIN work USING (step_id)
  )
SELECT
  step_id,
  step,
  dur,
  CASE
    WHEN work_end IS NOT NULL AND busy_until IS NOT NULL THEN max(dur, work_end - max(ts, busy_until))
    -- The first may queue behind work from before the recording.
    WHEN work_end IS NOT NULL THEN max(dur, work_end - (
      SELECT max(queued.ts, coalesce(max(earlier.ts + earlier.dur), queued.ts))
      FROM _async_work AS earlier
      WHERE earlier.ts < work_start
    ))
    -- Its work was still queued when the trace ended.
    WHEN step_id > (SELECT max(step_id) FROM work) AND ts + dur < busy_until THEN NULL
    ELSE dur
  END AS elapsed
FROM queued
WHERE is_whole;

-- For how long work ran between or after the markers, with no launch to say whose it is.
CREATE VIEW _unclaimed_work AS
SELECT coalesce(sum(dur), 0) AS unclaimed_ns
FROM _merged!((
  SELECT ts, dur
  FROM _async_work AS work
  WHERE has_launch IS NOT 1 AND ts > (SELECT min(ts) FROM ml_step) AND _step_at!(work.ts) IS NULL
));
