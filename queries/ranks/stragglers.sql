-- One row is a rank, the one that kept the others waiting longest first. The slow rank is the one
-- that itself waits least in collectives.
--
-- @needs profile, collectives
-- @param least = 0.05: A straggler costs at least this share of the steps' time.
-- @column rank: The rank.
-- @column verdict: `straggler` if it also costs twice what the other ranks do on average, and came
--   last more often than its share; `no rank stands out` on the first row if none does.
-- @column caused_ns: The others' mean wait, summed over the collectives to which it came last.
-- @column per_step_ns: That, for one step.
-- @column share: That, as a fraction of the steps' time.
-- @column waited_ns: Its own wait for others.
-- @column came_last: To how many collectives it came last.
-- @column collectives: How many of its collectives were matched with another rank's.
-- @column trace: Its first trace.
SELECT * FROM _rank_collective;
-- @then
WITH
  costed AS (
    SELECT *, came_last * sum(wait) OVER (PARTITION BY match_id) / (ranks - 1) AS caused FROM _job_collective
  ),
  by_trace AS (
    SELECT
      member, rank, trace, steps, span, count(*) AS collectives, sum(caused) AS caused,
      sum(wait) AS waited, sum(came_last) AS came_last, sum(1.0 / ranks) AS by_chance
    FROM costed
    GROUP BY trace
  ),
  by_rank AS (
    SELECT
      rank, min(trace) AS trace, sum(steps) AS steps, avg(sum(span)) OVER () AS span, sum(collectives) AS collectives,
      sum(caused) AS caused, sum(waited) AS waited, sum(came_last) AS came_last, sum(by_chance) AS by_chance
    FROM by_trace
    GROUP BY member
  ),
  judged AS (
    SELECT
      *,
      caused >= $least * span
        AND caused >= 2.0 * (sum(caused) OVER () - caused) / (count(*) OVER () - 1)
        AND came_last > by_chance AS stands_out,
      row_number() OVER (ORDER BY caused DESC, waited, rank) AS place
    FROM by_rank
  )
SELECT
  rank,
  CASE
    WHEN stands_out THEN 'straggler'
    WHEN place = 1 AND NOT max(stands_out) OVER () THEN 'no rank stands out'
  END AS verdict,
  caused AS caused_ns,
  caused / steps AS per_step_ns,
  1.0 * caused / span AS share,
  waited AS waited_ns,
  came_last,
  collectives,
  trace
FROM judged
ORDER BY place;
