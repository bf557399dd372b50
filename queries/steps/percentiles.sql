-- How much does the step time vary?
-- One row: the spread of the whole steps' windows. Percentiles are interpolated.
--
-- @needs steps
-- @column steps: Whole steps.
-- @column min_ns: The shortest.
-- @column p50_ns: The median.
-- @column p90_ns: The 90th percentile.
-- @column p99_ns: The 99th percentile.
-- @column max_ns: The longest.
-- @column mean_ns: The mean.
SELECT
  count(*) AS steps,
  min(dur) AS min_ns,
  CAST(round(percentile(dur, 50)) AS INT) AS p50_ns,
  CAST(round(percentile(dur, 90)) AS INT) AS p90_ns,
  CAST(round(percentile(dur, 99)) AS INT) AS p99_ns,
  max(dur) AS max_ns,
  sum(dur) / count(*) AS mean_ns
FROM ml_window
WHERE is_whole;
