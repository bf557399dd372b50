-- When does each thread or stream have events?
-- One row is a thread or stream in one slot of time. Empty slots have no row.
--
-- @param slots POSITIVE = 50: How many slots the trace is cut into.
-- @column track: Its process and its name.
-- @column start_ns: The slot's start.
-- @column dur_ns: The slot's length.
-- @column events: Slices that start in the slot.
WITH
  grid AS MATERIALIZED (SELECT trace_start() AS origin, trace_dur() / $slots + 1 AS width),
  counted AS MATERIALIZED (
    SELECT track_id, (ts - origin) / width AS slot, count(*) AS events
    FROM grid CROSS JOIN slice
    GROUP BY track_id, slot
  )
SELECT label AS track, origin + slot * width AS start_ns, width AS dur_ns, sum(events) AS events
FROM counted JOIN ml_track USING (track_id) CROSS JOIN grid
-- Kineto's span around the whole recording is no work.
WHERE coalesce(thread_name, tid) != 'PyTorch Profiler'
GROUP BY thread_id, slot
ORDER BY track, thread_id, slot;
