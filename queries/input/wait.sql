-- How long does each step wait for its batch?
-- One row is a whole step, with the time that the host spent waiting for batches in it. A device
-- may have been busy meanwhile; `steps.breakdown` has the part that was not hidden.
--
-- @needs steps, input
-- @column step: The step's number.
-- @column wait_ns: Time in PyTorch's DataLoader, a data iterator's `__next__`, or an annotation
--   named `next_batch`, `get_batch`, `load_batch`, `dataloader` or `data_loading`.
-- @column share: Its fraction of the step's window.
WITH
  wait AS MATERIALIZED (
    SELECT step_id, sum(min(span.ts + span.dur, step.ts + step.dur) - max(span.ts, step.ts)) AS dur
    FROM ml_input AS span
    CROSS JOIN ml_step AS step
      ON step.ts >= coalesce((SELECT max(ts) FROM ml_step WHERE ts <= span.ts), span.ts)
      AND step.ts < span.ts + span.dur
    WHERE step.ts + step.dur > span.ts
    GROUP BY step_id
  )
SELECT step, coalesce(wait.dur, 0) AS wait_ns, min(1.0 * coalesce(wait.dur, 0) / timed.dur, 1.0) AS share
FROM ml_window AS timed JOIN ml_step USING (step_id, step) LEFT JOIN wait USING (step_id)
WHERE ml_step.is_whole
ORDER BY step_id;
