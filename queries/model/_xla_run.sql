-- XLA runs a program on a TPU or on CPU threads well after Python asked for it, and the JSON has no
-- link between the two. But runs keep their order: if there are as many runs of `jit_f` as calls of
-- `f`, the nth call launched the nth run. Otherwise a run counts from its own start.
CREATE TABLE _xla_call (module TEXT, ts INTEGER, nth INTEGER, total INTEGER);

INSERT INTO _xla_call
WITH
  call AS (
    SELECT
      'jit_' || replace(replace(substr(name, 14, length(name) - 14), '<', '_'), '>', '_') AS module,
      ts,
      max(ts + dur) OVER (
        PARTITION BY track_id ORDER BY ts, dur DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
      ) AS busy_until
    FROM slice
    WHERE (SELECT producer FROM ml_trace) = 'jax' AND name GLOB 'PjitFunction(*'
  )
SELECT
  rtrim(module, '_') AS module,
  ts,
  row_number() OVER (PARTITION BY module ORDER BY ts) AS nth,
  count(*) OVER (PARTITION BY module) AS total
FROM call
WHERE coalesce(busy_until, ts) <= ts;

CREATE INDEX _xla_call_by_order ON _xla_call (module, nth);

-- `run` is the `run_id` of a run on CPU, and `pid` the TPU of a run there.
CREATE TABLE _xla_run (pid INTEGER, run INTEGER, module TEXT, ts INTEGER, launch_ts INTEGER);

INSERT INTO _xla_run
WITH
  execution AS MATERIALIZED (
    SELECT
      NULL AS pid,
      CAST(_arg!(arg_set_id, 'run_id') AS INT) AS run,
      _arg!(arg_set_id, 'hlo_module') AS module,
      min(ts) AS ts
    FROM slice
    WHERE (SELECT producer FROM ml_trace) = 'jax' AND category = 'cpu_op'
    GROUP BY run, module
    UNION ALL
    SELECT pid, NULL, substr(name, 1, instr(name || '(', '(') - 1), ts
    FROM ml_track CROSS JOIN slice USING (track_id)
    WHERE thread_name = 'XLA Modules' AND process_name GLOB '*/device:TPU*'
  ),
  ordered AS (
    SELECT
      *,
      row_number() OVER (PARTITION BY pid, module ORDER BY ts) AS nth,
      count(*) OVER (PARTITION BY pid, module) AS total
    FROM execution
  )
SELECT ordered.pid, ordered.run, ordered.module, ordered.ts, coalesce(call.ts, ordered.ts) AS launch_ts
FROM ordered
LEFT JOIN _xla_call AS call
  ON call.module = rtrim(ordered.module, '_') AND call.nth = ordered.nth AND call.total = ordered.total;

CREATE INDEX _xla_run_by_id ON _xla_run (run, module);
CREATE INDEX _xla_run_by_time ON _xla_run (pid, ts);
