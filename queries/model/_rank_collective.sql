-- This trace's collectives, with what identifies each on the other ranks. Sends, receives and
-- broadcasts are left out, since their ranks do not wait for each other.
--
-- A collective is its group and sequence number. Without one it is the nth of its kind in its step,
-- so a lost event spoils one step at most; `siblings` lets the job-wide side drop that step.
CREATE VIEW _rank_collective AS
WITH
  eligible AS (
    SELECT ml_collective.*, coalesce(group_name, '') || '|' || coalesce(group_ranks, '') AS group_key
    FROM ml_collective LEFT JOIN ml_step USING (step_id)
    WHERE collective NOT IN ('send_recv', 'broadcast')
      AND ml_collective.dur >= 0
      AND (is_whole OR NOT EXISTS (SELECT 1 FROM ml_step))
      -- A JAX host runs each collective on all of its devices.
      AND coalesce(device = (SELECT min(device) FROM ml_collective), 1)
  )
SELECT
  group_key,
  group_name,
  collective,
  step,
  iif(seq IS NULL, 'step ' || coalesce(step, '') || ' ' || collective, 'seq ' || seq) AS bucket,
  row_number() OVER (bucket ORDER BY ts) AS nth,
  count(*) OVER bucket AS siblings,
  ts + coalesce((SELECT origin_ns FROM ml_trace), 0) AS start,
  dur,
  (SELECT count(*) FROM ml_step WHERE is_whole) AS steps,
  (SELECT coalesce(sum(dur), trace_dur()) FROM ml_step WHERE is_whole) AS span
FROM eligible
WINDOW bucket AS (PARTITION BY group_key, seq, iif(seq IS NULL, step, NULL), iif(seq IS NULL, collective, NULL));
