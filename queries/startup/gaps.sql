-- Where does a training log fall silent?
-- One row is a silence in a training log, the longest first. One in `startup` that ended is a slow
-- start; one `after the last step` that ends in a timeout is a hang.
--
-- @needs log
-- @param limit LIMIT = 10: How many rows.
-- @column gap_ns: The time between two lines.
-- @column stage: `startup`, `training` or `after the last step`.
-- @column line: The number of the line before it.
-- @column line_before: That line.
-- @column line_after: The line that ended it.
WITH
  silence AS (
    SELECT ts, line, text, lead(ts) OVER timeline - ts AS gap, lead(text) OVER timeline AS next_text
    FROM ml_log
    WHERE is_timed
    WINDOW timeline AS (ORDER BY ts, line, id)
  ),
  steps AS MATERIALIZED (SELECT min(ts + dur) AS first, max(ts + dur) AS last FROM ml_step)
SELECT
  gap AS gap_ns,
  CASE WHEN ts >= last THEN 'after the last step' WHEN ts >= first THEN 'training' ELSE 'startup' END AS stage,
  line,
  text AS line_before,
  next_text AS line_after
FROM silence, steps
WHERE gap > 0
ORDER BY gap DESC, ts
LIMIT $limit;
