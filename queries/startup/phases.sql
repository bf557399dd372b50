-- Where does the time before the first step go?
-- One row is a phase between a log's first line and its first step, in order. A phase begins at
-- the first line that announces it, and the phases add up to the time to the first step.
--
-- @needs log
-- @column phase: What the line announces.
-- @column start_ns: The time from the log's first line.
-- @column dur_ns: The time until the next phase, or the first step line, or the log's end.
-- @column share: Its fraction of the whole start-up.
-- @column first_line: The line that began it.
WITH
  mark (pattern, phase) AS (
    VALUES
      ('* as rank *', 'joining the job'),
      ('*initializing distributed*', 'joining the job'),
      ('*devices: global*', 'joining the job'),
      ('*building*model*', 'building the model'),
      ('*loading*checkpoint*', 'loading a checkpoint'),
      ('*restoring*checkpoint*', 'loading a checkpoint'),
      ('*loading train data*', 'loading data'),
      ('*begin filling streaming dataset buffer*', 'filling the data buffer'),
      ('*start iterating over samples*', 'fetching the first batch'),
      ('*compiling*', 'compiling'),
      ('*starting first forward pass*', 'first forward pass'),
      ('*starting backward pass*', 'first backward pass'),
      ('*finished first backward pass*', 'first update'),
      ('*running training*', 'first steps'),
      ('*training starts at*', 'first steps'),
      ('*begin training epoch*', 'first steps')
  ),
  bounds AS MATERIALIZED (
    SELECT min(ts) AS first, coalesce((SELECT min(ts + dur) FROM ml_step), max(ts)) AS last
    FROM ml_log
    WHERE is_timed
  ),
  early AS MATERIALIZED (SELECT ml_log.* FROM ml_log, bounds WHERE ts >= first AND ts < last),
  announced AS (
    SELECT phase, min(ts) AS ts, line, text FROM early JOIN mark ON lower(text) GLOB pattern GROUP BY phase
    UNION ALL
    -- Megatron-LM: "[after dataloaders are built] datetime: ...".
    SELECT substr(text, instr(text, '[') + 1, instr(text, '] datetime: ') - instr(text, '[') - 1) AS phase,
      min(ts), line, text
    FROM early
    WHERE text GLOB '*] datetime: *'
    GROUP BY phase
    UNION ALL
    SELECT 'start', min(ts), 0, text FROM early WHERE is_timed
  ),
  phased AS (
    SELECT *, lead(ts, 1, last) OVER (ORDER BY ts, line) - ts AS dur FROM announced, bounds WHERE ts IS NOT NULL
  )
SELECT phase, ts - first AS start_ns, dur AS dur_ns, 1.0 * dur / (last - first) AS share, text AS first_line
FROM phased
WHERE dur > 0
ORDER BY ts, line;
