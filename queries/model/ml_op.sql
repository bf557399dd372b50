-- One row is a framework op on the host: PyTorch's `cpu_op`, or an XLA op that ran on the CPU.
--
-- @column id: The `slice` id.
-- @column name: Such as `aten::mm`, or the HLO op.
-- @column ts: Start, in ns.
-- @column dur: Length, in ns, with its children.
-- @column step: The step that launched it. NULL outside every step.
-- @column step_id: That step's row in `ml_step`.
-- @column track_id: Its row in `ml_track`.
-- @column arg_set_id: For `ml_arg`.
CREATE VIEW ml_op AS
SELECT id, name, ts, dur, _step_number!(op.step_id) AS step, step_id, track_id, arg_set_id
FROM _launched_op AS op;
