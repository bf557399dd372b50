-- Was anything compiled again after warm-up?
-- One row is a step after warm-up in which something was compiled. No rows is good news.
--
-- @needs steps
-- @param warmup COUNT = 1: How many steps at the start of the trace may compile.
-- @column step: The step's number.
-- @column names: What was compiled: the jitted function, or `torch.compile` and the frame, as in
--   `ml_compile`. Record with with_stack=True in PyTorch to get the frame's function.
-- @column compilations: How many.
-- @column compile_ns: Their total length.
-- @column dur_ns: The step's window.
-- @column usual_ns: The median length of the whole steps that compiled nothing.
SELECT
  step,
  group_concat(DISTINCT iif(frame != name, name || ' ' || frame, name)) AS names,
  count(*) AS compilations,
  sum(ml_compile.dur) AS compile_ns,
  ml_window.dur AS dur_ns,
  (
    SELECT CAST(round(percentile(dur, 50)) AS INT)
    FROM ml_window
    WHERE is_whole AND step_id NOT IN (SELECT step_id FROM ml_compile WHERE step_id IS NOT NULL)
  ) AS usual_ns
FROM ml_compile JOIN ml_window USING (step_id)
WHERE step_id >= $warmup
GROUP BY step_id
ORDER BY step_id;
