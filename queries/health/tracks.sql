-- Which threads and streams were recorded, and until when?
-- One row is a thread or stream, the busiest first. One that ends early may have lost its events.
--
-- @column track: Its process and its name.
-- @column events: Its slices.
-- @column first_ns: The first one's start.
-- @column last_ns: The last one's start.
WITH
  lane AS MATERIALIZED (
    SELECT track_id, count(*) AS events, min(ts) AS first, max(ts) AS last FROM slice GROUP BY track_id
  )
SELECT label AS track, sum(events) AS events, min(first) AS first_ns, max(last) AS last_ns
FROM lane JOIN ml_track USING (track_id)
-- Kineto's span around the whole recording is no work.
WHERE coalesce(thread_name, tid) != 'PyTorch Profiler'
GROUP BY thread_id
ORDER BY events DESC, track;
