-- PyTorch's finished ops. Only those that are the work themselves need a step.
CREATE VIEW _torch_op AS
WITH comm_op AS MATERIALIZED (SELECT name FROM _slice_name AS op WHERE _is!(op.name, 'communication op'))
SELECT
  id,
  coalesce(op.name, '') AS name,
  arg_set_id,
  thread_id,
  ts,
  dur,
  iif((SELECT has_device FROM ml_trace), NULL, _step_at!(op.ts)) AS step_id,
  coalesce(op.name IN comm_op, 0) AS is_communication
FROM _op AS op
CROSS JOIN ml_track USING (track_id)
WHERE dur >= 0;
