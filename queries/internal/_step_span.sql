-- What may fill an instant of `ml_window`, on a device or on the host (-1). The lowest class wins:
--
--   0 compute   a compute kernel runs, or XLA runs an op on the CPU
--   1 comm      a communication kernel runs
--   2 transfer  a copy or fill runs
--   3 input     the host waits for a batch
--   4 host      the host compiles
--   5 compute   PyTorch runs an op, in a trace that has no device
--   6 comm      a collective runs on the host
--   7 host      an op, a runtime call or a part of JAX's runtime runs
CREATE VIEW _step_span (device, class, ts, dur) AS
WITH
  host_category AS MATERIALIZED (
    SELECT pattern FROM _vocabulary WHERE subject = 'call category' UNION VALUES ('cpu_op')
  ),
  -- The outermost are enough, and far fewer.
  host AS (
    SELECT event.ts, event.dur, event.category, event.id
    FROM ml_track
    CROSS JOIN slice AS event USING (track_id)
    LEFT JOIN slice AS parent ON parent.id = event.parent_id
    WHERE NOT on_device
      AND event.dur > 0
      AND (event.category IS NULL OR event.category IN host_category)
      AND parent.category IS NOT 'cpu_op'
      AND event.id NOT IN (SELECT id FROM _work WHERE NOT on_device)
    UNION ALL
    SELECT ts, dur, 'cpu_op', id FROM _work WHERE NOT on_device AND NOT encloses
    UNION ALL
    SELECT own.ts, own.dur, 'cpu_op', id FROM _own_time AS own CROSS JOIN _work USING (id) WHERE NOT on_device
  )
SELECT max(coalesce(device, 0), 0), CASE kind WHEN 'compute' THEN 0 WHEN 'communication' THEN 1 ELSE 2 END, ts, dur
FROM _device_busy
UNION ALL
SELECT -1, 3, ts, dur FROM ml_input
UNION ALL
SELECT -1, 4, ts, dur FROM ml_compile
UNION ALL
SELECT -1, 6, ts, dur FROM _host_collective WHERE NOT has_kernel AND dur > 0
UNION ALL
SELECT
  -1,
  iif(
    category = 'cpu_op' AND NOT (SELECT has_device FROM ml_trace) AND id NOT IN (SELECT id FROM _host_collective),
    iif(id IN (SELECT id FROM _work), 0, 5),
    7
  ),
  ts,
  dur
FROM host
WHERE EXISTS (SELECT 1 FROM ml_window);
