-- One row is a compilation, without those nested in it. In JAX it counts from the start of the call that
-- set it off, since tracing and lowering come before the compiler itself.
--
-- @column name STRING: The jitted function, or `torch.compile`.
-- @column ts TIMESTAMP: Start, in ns.
-- @column dur DURATION: Length, in ns.
-- @column step_id ID: The step whose marker it begins in.
-- @column frame STRING: What was compiled, as closely as the trace says. In JAX, the jitted function. In
--   PyTorch, `frame 1/2` for version 2 of frame 1, as `TORCH_LOGS=recompiles` numbers them, with its
--   function where stacks were recorded; or `backward`. NULL if unknown.
CREATE TABLE ml_compile AS
WITH
  compiler AS MATERIALIZED (
    SELECT id, name, ts, dur
    FROM slice
    WHERE dur > 0
      AND category IS NOT 'gpu_user_annotation'
      AND name IN (SELECT pattern FROM _vocabulary WHERE subject = 'compile')
  ),
  ancestry (id, ancestor_id) AS (
    SELECT id, id FROM compiler
    UNION ALL
    SELECT ancestry.id, parent_id FROM ancestry CROSS JOIN slice ON slice.id = ancestor_id
  ),
  caller AS MATERIALIZED (
    SELECT ancestry.id, substr(name, 14, length(name) - 14) AS function, min(ts) AS ts
    FROM ancestry CROSS JOIN slice ON slice.id = ancestor_id
    WHERE name GLOB 'PjitFunction(*'
    GROUP BY ancestry.id
  ),
  widened AS (
    SELECT
      coalesce(function, iif((SELECT producer FROM ml_trace) IN ('jax', 'tensorflow'), name, 'torch.compile')) AS name,
      function,
      compiler.name GLOB '*bw_compiler*' OR compiler.name GLOB 'backward.*' AS is_backward,
      coalesce(caller.ts, compiler.ts) AS ts,
      compiler.ts + dur AS end_ts
    FROM compiler LEFT JOIN caller USING (id)
  ),
  swept AS (
    SELECT
      *,
      max(end_ts) OVER (ORDER BY ts, end_ts DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_until
    FROM widened
  )
SELECT
  name,
  ts,
  end_ts - ts AS dur,
  _step_at!(swept.ts) AS step_id,
  coalesce(
    function,
    iif(is_backward, 'backward', NULL),
    (
      SELECT 'frame ' || compile_id || coalesce(' in ' || frame.function, '')
      FROM _compiled_frame AS frame
      WHERE frame.ts >= swept.ts
      ORDER BY frame.ts
      LIMIT 1
    )
  ) AS frame
FROM swept
WHERE coalesce(covered_until, ts) < end_ts;
