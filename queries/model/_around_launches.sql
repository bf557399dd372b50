-- For each launch, the innermost of some slices that holds it. This goes by time on the thread,
-- not by `parent_id`, which is lost when a span overlaps another and moves to a lane of its own.
CREATE PERFETTO MACRO _around_launches(holders TableOrSubquery) RETURNS TableOrSubquery AS (
  SELECT launch_id, id, name
  FROM (
    SELECT
      launch.id AS launch_id,
      holder.id,
      holder.name,
      row_number() OVER (PARTITION BY launch.id ORDER BY holder.ts DESC, holder.dur, holder.id DESC) AS outward
    FROM $holders AS holder
    CROSS JOIN ml_track AS track ON track.track_id = holder.track_id
    CROSS JOIN _launch AS launch
      ON launch.thread_id = track.thread_id
      AND launch.ts BETWEEN holder.ts AND holder.ts + holder.dur
    -- Older traces have whole microseconds, so a launch may seem to outlast its op by one.
    WHERE EXISTS (SELECT 1 FROM _launch) AND launch.ts + launch.dur <= holder.ts + holder.dur + 1000
      AND (launch.ts < holder.ts + holder.dur OR launch.dur = 0)
  )
  WHERE outward = 1
);
