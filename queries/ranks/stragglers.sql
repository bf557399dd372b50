-- Which rank keeps the others waiting?
-- One row is a rank, the one that kept the others waiting longest first. The slow rank is the one
-- that itself waits least in collectives. Waits at the same time count once. The wait at a capture's first
-- collective is left out, since it shows only when each profiler started.
--
-- @needs profile, collectives
-- @param least = 0.02: A straggler costs at least this share of the steps' time.
-- @param steps STEPS = 'all': Which steps: `whole`, `all`, `FIRST:LAST` or a phase.
-- @column rank: The rank.
-- @column verdict: `straggler` if it is slower than its peers, as in `traceq explain`. `slower than the peers here`
--   if missing ranks may hide what that costs. `no rank stands out` on the first row if no rank is either.
-- @column caused_ns: The others' mean wait, summed over the collectives to which it came last.
-- @column per_step_ns: That, for one step; or its mean in the steps after the first, if that is more. In a pipeline a
--   rank also comes late through no fault of its own, so there, and without collectives, this is what the stragglers
--   cost in `traceq explain`.
-- @column share: That, as a fraction of the steps' time.
-- @column waited_ns: Its own wait for others.
-- @column came_last: To how many collectives it came last.
-- @column collectives: How many of its collectives were matched with another rank's.
-- @column trace: Its first trace.
-- @column reason: Why a straggler is slower: `slower-device`, `more-work` or `host`, if that can be told.
WITH
  chosen AS MATERIALIZED (
    SELECT count(*) AS steps, coalesce(sum(timed.dur), trace_dur()) AS span
    FROM ml_step JOIN ml_window AS timed USING (step_id)
    WHERE ml_step.is_whole AND ml_in_steps!(step_id, $steps)
  )
SELECT own.*, chosen.*
FROM chosen LEFT JOIN (SELECT * FROM ml_rank_collective WHERE ml_in_steps!(step_id, $steps)) AS own;
-- @then
WITH
  swept AS (
    SELECT
      *,
      max(start + wait) OVER (
        PARTITION BY trace ORDER BY start, match_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
      ) AS waited_until
    FROM ml_job_collective
  ),
  once AS (SELECT *, max(0, start + wait - max(start, coalesce(waited_until, start))) AS own_wait FROM swept),
  costed AS (
    SELECT
      *,
      came_last * sum(own_wait) OVER (PARTITION BY match_id) / (ranks - 1) AS caused,
      max(at_start) OVER (PARTITION BY trace, step) AS in_first_step
    FROM once
  ),
  counted AS (
    SELECT
      trace,
      sum(own_wait * at_start) AS left_out,
      count(*) AS collectives,
      sum(NOT at_start) AS telling,
      sum(caused * NOT at_start) AS caused,
      sum(own_wait * NOT at_start) AS waited,
      -- The step of the first collective may hide the wait that every other step shows.
      max(
        sum(caused * NOT at_start),
        iif(max(at_start) AND steps > 1, sum(caused * NOT in_first_step) * steps / (steps - 1), 0)
      ) AS in_all_steps,
      sum(came_last * NOT at_start) AS came_last
    FROM costed
    GROUP BY trace
  ),
  by_trace AS (
    SELECT *, coalesce(rank, trace) AS member
    FROM (SELECT DISTINCT trace, steps, span FROM result)
    JOIN ml_job_rank USING (trace)
    LEFT JOIN counted USING (trace)
    WHERE collectives > 0 OR peers > 0 OR stage IS NOT NULL
  ),
  by_rank AS (
    SELECT
      rank,
      min(trace) AS trace,
      sum(steps) AS steps,
      avg(sum(span) - total(left_out)) OVER () AS span,
      max(sum(span)) OVER () AS whole_span,
      coalesce(sum(collectives), 0) AS collectives,
      coalesce(sum(caused), 0) AS caused,
      coalesce(sum(waited), 0) AS waited,
      coalesce(sum(came_last), 0) AS came_last,
      sum(in_all_steps) AS in_all_steps,
      max(straggler_share) > 0 AND max(straggler_share) >= $least AS stands_out,
      max(may_cost_more) AS may_cost_more,
      max(reason) AS reason,
      iif(max(stage) IS NULL AND sum(telling) > 0, NULL, max(straggler_share)) AS replayed
    FROM by_trace
    GROUP BY member
  ),
  judged AS (
    SELECT *, row_number() OVER (ORDER BY stands_out DESC, may_cost_more DESC, caused DESC, waited, rank) AS place
    FROM by_rank
  )
SELECT
  rank,
  CASE
    WHEN stands_out THEN 'straggler'
    WHEN may_cost_more THEN 'slower than the peers here'
    WHEN place = 1 THEN 'no rank stands out'
  END AS verdict,
  caused AS caused_ns,
  CAST(coalesce(replayed * whole_span, in_all_steps) AS INTEGER) / steps AS per_step_ns,
  coalesce(replayed, min(1.0 * in_all_steps / iif(in_all_steps > caused, whole_span, span), 1.0)) AS share,
  waited AS waited_ns,
  came_last,
  collectives,
  trace,
  iif(stands_out OR may_cost_more, reason, NULL) AS reason
FROM judged
ORDER BY place;
