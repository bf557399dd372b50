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
WITH
  launched AS (
    SELECT
      *,
      iif(
        (SELECT producer FROM ml_trace) = 'jax',
        coalesce(
          (
            SELECT launch_ts
            FROM _xla_run
            WHERE run = CAST(_arg!(slice.arg_set_id, 'run_id') AS INT)
              AND module = _arg!(slice.arg_set_id, 'hlo_module')
          ),
          ts
        ),
        ts
      ) AS launch_ts
    FROM _op AS slice
  ),
  in_step AS (SELECT *, _step_at!(launched.launch_ts) AS step_id FROM launched)
SELECT id, name, ts, dur, _step_number!(in_step.step_id) AS step, step_id, track_id, arg_set_id
FROM in_step;
