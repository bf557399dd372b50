-- One row is something worth fixing: first the stalls, the costliest first, then the heaviest
-- kernels or ops. Costs are means over the whole steps, and may overlap.
--
-- @needs profile, steps
-- @param least = 0.02: Leave out stalls that cost less than this share of a step.
-- @column problem: `input`, `communication`, `transfers`, `launch`, `sync`, `queued`,
--   `recompiles`, `python`, `kernel` or `op`.
-- @column subject: The kernel's or op's name.
-- @column per_step_ns: Its cost in a step.
-- @column share: That cost as a fraction of the mean step, as `steps.elapsed` measures it.
-- @column query: The query that shows more.
WITH
  whole AS MATERIALIZED (SELECT step_id FROM _step_elapsed WHERE elapsed IS NOT NULL),
  steps AS MATERIALIZED (SELECT count(elapsed) AS number, sum(elapsed) AS total FROM _step_elapsed),
  devices AS MATERIALIZED (SELECT count(DISTINCT device) AS number FROM _device_event),
  heaviest AS (
    SELECT 'kernel' AS problem, name, sum(dur) / (SELECT number FROM devices) AS total, 'kernels.top' AS query
    FROM _device_event
    WHERE kind = 'compute' AND step_id IN whole
    GROUP BY name
    UNION ALL
    SELECT 'op', name, sum(self_ns), 'ops.top'
    FROM _op_in_step
    WHERE NOT EXISTS (SELECT 1 FROM _device_event)
      AND step_id IN whole
      AND step_id NOT IN (SELECT step_id FROM _compile WHERE step_id IS NOT NULL)
    GROUP BY name
    ORDER BY total DESC, name
    LIMIT 3
  ),
  cost (problem, subject, total, query) AS (
    SELECT 'input', NULL, sum(input_ns), 'input.wait' FROM _step_part
    UNION ALL
    SELECT 'communication', NULL, sum(exposed_comm_ns), 'comm.collectives' FROM _step_part
    UNION ALL
    SELECT 'transfers', NULL, sum(exposed_transfer_ns), 'device.copies' FROM _step_part
    UNION ALL
    SELECT cause, NULL, sum(dur) / (SELECT number FROM devices), iif(cause = 'sync', 'device.syncs', 'device.idle_gaps')
    FROM _idle_gap
    WHERE cause IN ('launch', 'sync', 'queued') AND step_id IN whole
    GROUP BY cause
    UNION ALL
    SELECT 'recompiles', NULL, sum(dur), 'compile.recompiles' FROM _compile WHERE step_id > 0 AND step_id IN whole
    UNION ALL
    SELECT 'python', NULL, sum(idle_ns), 'python.hot' FROM _step_part WHERE NOT EXISTS (SELECT 1 FROM _device_event)
    UNION ALL
    SELECT * FROM heaviest
  )
SELECT problem, subject, cost.total / number AS per_step_ns, 1.0 * cost.total / steps.total AS share, query
FROM cost, steps
WHERE cost.total > 0 AND (subject IS NOT NULL OR cost.total >= $least * steps.total)
ORDER BY subject IS NOT NULL, cost.total DESC, problem;
