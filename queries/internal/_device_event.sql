-- Kernels and transfers, each with the host call that launched it.
CREATE TABLE _device_event AS
WITH
  named AS (
    SELECT work.*, event.name, event.arg_set_id, op.name AS op_name
    FROM _work AS work
    CROSS JOIN slice AS event USING (id)
    LEFT JOIN slice AS op ON op.id = op_id
    WHERE on_device
  ),
  comm_kernel AS MATERIALIZED (
    SELECT DISTINCT name FROM _slice_name JOIN ml_comm_pattern ON ltrim(lower(name), '%') GLOB lower(pattern)
  ),
  comm_op AS MATERIALIZED (SELECT name FROM _slice_name AS op WHERE _is!(op.name, 'communication op'))
SELECT
  id,
  name,
  CASE
    WHEN is_transfer THEN 'transfer'
    WHEN xla.kind IS NOT NULL THEN xla.kind
    WHEN op_name IN comm_op OR name IN comm_kernel THEN 'communication'
    ELSE 'compute'
  END AS kind,
  device,
  stream,
  ts,
  dur,
  encloses,
  launch_id,
  launch_ts,
  launch_dur,
  step_id,
  op_id,
  coalesce(op_name, op) AS op_name,
  arg_set_id
FROM named
LEFT JOIN _xla_event USING (id)
LEFT JOIN _xla_op AS xla USING (program, op);

CREATE UNIQUE INDEX _device_event_by_id ON _device_event (id);
