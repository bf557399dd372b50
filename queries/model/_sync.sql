-- The host calls that block until a device has caught up.
CREATE TABLE _sync AS
SELECT id, name, ts, dur, CAST(ts + dur AS INTEGER) AS end_ts, parent_id
FROM slice
WHERE dur >= 0 AND name IN (
  SELECT name
  FROM (SELECT DISTINCT name FROM slice WHERE category IN ('cuda_runtime', 'cuda_driver'))
  WHERE name GLOB '*Synchronize*' OR name IN ('cudaMemcpy', 'hipMemcpy', 'hipMemcpyWithStream')
  UNION ALL
  VALUES ('np.asarray(jax.Array)'), ('BlockUntilReady'), ('PjRtBuffer::BlockHostUntilReady'),
    ('CommonPjRtBuffer::Await')
);

CREATE INDEX _sync_by_end ON _sync (end_ts);
