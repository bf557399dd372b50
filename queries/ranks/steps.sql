-- How does each step's time differ between ranks?
-- One row is a step, compared across the ranks on which it is whole.
--
-- @needs profile, steps
-- @column cycle: The profiling cycle, from 0.
-- @column step: The step's number.
-- @column ranks: The ranks that hold it whole.
-- @column min_ns: Its shortest window.
-- @column median_ns: Its median length.
-- @column max_ns: Its longest length.
-- @column max_own_ns: The longest that a rank spent on it apart from exposed communication.
-- @column slowest_rank: That rank. Collectives even out the lengths, but not this.
SELECT step, dur_ns, dur_ns - exposed_comm_ns AS own_ns FROM ml_step_part ORDER BY step_id;
-- @then
WITH
  ranked AS (
    SELECT *, first_value(rank) OVER (PARTITION BY cycle, step ORDER BY own_ns DESC, rank) AS slowest FROM result
  )
SELECT
  cycle,
  step,
  count(*) AS ranks,
  min(dur_ns) AS min_ns,
  CAST(round(percentile(dur_ns, 50)) AS INT) AS median_ns,
  max(dur_ns) AS max_ns,
  max(own_ns) AS max_own_ns,
  slowest AS slowest_rank
FROM ranked
GROUP BY cycle, step
ORDER BY cycle, step;
