-- Each op with the moment that the program asked for it. XLA on the CPU runs ops well after that.
CREATE VIEW _launched_op AS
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
  )
SELECT *, _step_at!(launched.launch_ts) AS step_id FROM launched;
