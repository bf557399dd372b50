-- One row is a kernel on a GPU, or an XLA op on a TPU. Kernels replayed from a graph are rows too.
--
-- @column id: The `slice` id.
-- @column name: The kernel's name.
-- @column kind: `compute`, or `communication` if the name matches `ml_comm_pattern`.
-- @column device: The device's number.
-- @column stream: The stream's number; on TPU, the line's.
-- @column ts: Start, in ns.
-- @column dur: Length, in ns.
-- @column step: The step that launched it, not the one it ran during. NULL if the launch is
--   outside every step or before the recording.
-- @column op_name: The op that launched it, or the HLO op.
-- @column step_id: That step's row in `ml_step`.
-- @column op_id: The launching op's `slice` id.
-- @column launch_id: The `slice` id of the runtime call that launched it.
-- @column arg_set_id: For `ml_arg`.
CREATE VIEW ml_kernel AS
SELECT
  event.id,
  event.name,
  kind,
  device,
  stream,
  ts,
  dur,
  _step_number!(event.step_id) AS step,
  coalesce(
    op.name,
    iif(_arg!(arg_set_id, 'hlo_category') IS NULL, _arg!(arg_set_id, 'hlo_op'), event.name)
  ) AS op_name,
  step_id,
  op.id AS op_id,
  launch_id,
  arg_set_id
FROM _device_event AS event
LEFT JOIN _launch_op AS op USING (launch_id)
WHERE kind != 'transfer';
