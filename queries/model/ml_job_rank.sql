-- For use after `@then`. One row is a trace, with its place in the job. It covers the steps that the query's
-- parameter of type `STEPS` chooses.
--
-- @only job
-- @rows job.ranks
-- @column cycle LONG: The profiling cycle, from 0.
-- @column rank LONG: The rank.
-- @column trace STRING: Its trace.
-- @column stage LONG: Its stage in a pipeline, from 0. NULL without one.
-- @column peers LONG: How many other ranks hold the same place in the job.
-- @column straggler_share DOUBLE: If it is slower than its peers, the fraction of the steps' time that the slow ranks
--   cost together, as in `traceq explain`. Otherwise 0.
-- @column reason STRING: Why it is slower: `slower-device`, `more-work` or `host`. NULL if that cannot be told.
-- @column may_cost_more LONG: 1 if it is slower than its peers and ranks are missing, which can hide what it costs.
CREATE TABLE ml_job_rank (
  cycle INTEGER, rank INTEGER, trace TEXT, stage INTEGER, peers INTEGER, straggler_share REAL, reason TEXT,
  may_cost_more INTEGER
);
