-- Collectives as the host records them: `gloo:all_reduce`, `nccl:all_to_all`, XLA's ops on CPU.
CREATE TABLE _host_collective AS
WITH
  named AS MATERIALIZED (
    SELECT name, name GLOB '?ccl*:*' AS only_launches
    FROM (SELECT DISTINCT name FROM slice)
    WHERE name GLOB 'gloo:*' OR name GLOB '?ccl:*' OR name GLOB 'ncclx:*' OR name GLOB 'mpi:*'
      OR (
        (SELECT producer FROM ml_trace) = 'jax'
        AND EXISTS (SELECT 1 FROM ml_comm_pattern WHERE lower(name) GLOB lower(pattern))
      )
  )
SELECT
  id,
  name,
  ts,
  dur,
  track_id,
  arg_set_id,
  only_launches AND EXISTS (SELECT 1 FROM slice WHERE category = 'kernel') AS has_kernel
FROM named CROSS JOIN slice USING (name)
WHERE category IN ('user_annotation', 'cpu_op', 'collective');
