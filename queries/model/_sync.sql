-- The host calls that block until a device has caught up.
CREATE TABLE _sync AS
WITH
  -- Even an "async" copy to pageable memory returns only when it is done.
  blocking_copy AS MATERIALIZED (
    SELECT launch_id FROM _device_event WHERE kind = 'transfer' AND name GLOB '*DtoH*Pageable*'
  )
SELECT id, name, ts, dur, CAST(ts + dur AS INTEGER) AS end_ts, parent_id
FROM slice
WHERE dur >= 0 AND (id IN blocking_copy OR name IN (
  SELECT name
  FROM (SELECT DISTINCT name FROM slice WHERE category IN ('cuda_runtime', 'cuda_driver'))
  WHERE name GLOB '*Synchronize*' OR name IN ('cudaMemcpy', 'hipMemcpy', 'hipMemcpyWithStream')
  UNION ALL
  VALUES ('np.asarray(jax.Array)'), ('BlockUntilReady'), ('PjRtBuffer::BlockHostUntilReady'),
    ('CommonPjRtBuffer::Await')
));

CREATE INDEX _sync_by_end ON _sync (end_ts);
