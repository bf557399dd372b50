-- Kernels and transfers, each with the host call that launched it.
CREATE TABLE _device_slice AS
SELECT
  id,
  name,
  category,
  ts,
  max(dur, 0) AS dur,
  track_id,
  arg_set_id,
  CAST(coalesce(_arg!(arg_set_id, 'correlation'), _arg!(arg_set_id, 'correlation_id')) AS INT) AS correlation
FROM slice
WHERE category IN ('kernel', 'gpu_memcpy', 'gpu_memset');

CREATE TABLE _launch (
  correlation INTEGER PRIMARY KEY,
  id INTEGER,
  thread_id INTEGER,
  ts INTEGER,
  dur INTEGER
);

-- A runtime call and the driver call inside it share an id; the first is the outer one.
INSERT OR IGNORE INTO _launch
WITH
  call AS MATERIALIZED (
    SELECT
      CAST(coalesce(_arg!(arg_set_id, 'correlation'), _arg!(arg_set_id, 'correlation_id')) AS INT) AS correlation,
      id,
      track_id,
      ts,
      dur
    FROM slice
    WHERE category IN ('cuda_runtime', 'cuda_driver', 'xpu_runtime', 'privateuse1_runtime')
  )
SELECT correlation, id, thread_id, ts, dur
FROM call LEFT JOIN ml_track USING (track_id)
WHERE correlation IN (SELECT correlation FROM _device_slice)
ORDER BY ts, id;

CREATE INDEX _launch_by_time ON _launch (thread_id, ts);

CREATE TABLE _device_event AS
WITH
  comm_name AS MATERIALIZED (
    SELECT DISTINCT name
    FROM (SELECT DISTINCT name FROM _device_slice WHERE category = 'kernel')
    JOIN ml_comm_pattern ON ltrim(lower(name), '%') GLOB lower(pattern)
  ),
  place AS MATERIALIZED (
    SELECT
      track_id,
      pid,
      process_name GLOB '*/device:TPU*' AS is_tpu,
      -- "/device:GPU:3" and "Stream #17(Kernel)" from XLA; a pid and "stream 7" from Kineto.
      CAST(
        iif(process_name GLOB '*/device:?PU:*', substr(process_name, instr(process_name, 'PU:') + 3), pid) AS INT
      ) AS device,
      CAST(
        iif(
          coalesce(thread_name, tid) GLOB '[Ss]tream *',
          ltrim(substr(coalesce(thread_name, tid), 8), '#'),
          tid
        ) AS INT
      ) AS stream
    FROM ml_track
    WHERE on_device
  ),
  launched AS MATERIALIZED (
    SELECT
      event.*,
      place.device,
      place.stream,
      launch.id AS launch_id,
      launch.dur AS launch_dur,
      iif(
        place.is_tpu,
        coalesce(
          (SELECT launch_ts FROM _xla_run WHERE pid = place.pid AND ts <= event.ts ORDER BY ts DESC LIMIT 1),
          event.ts
        ),
        launch.ts
      ) AS launch_ts
    FROM _device_slice AS event
    LEFT JOIN place USING (track_id)
    LEFT JOIN _launch AS launch USING (correlation)
  )
SELECT
  id,
  name,
  CASE
    WHEN category != 'kernel' THEN 'transfer'
    WHEN name IN comm_name THEN 'communication'
    ELSE 'compute'
  END AS kind,
  CAST(coalesce(_arg!(arg_set_id, 'device'), device) AS INT) AS device,
  CAST(coalesce(_arg!(arg_set_id, 'stream'), stream) AS INT) AS stream,
  ts,
  dur,
  launch_id,
  launch_ts,
  launch_dur,
  _step_at!(launched.launch_ts) AS step_id,
  arg_set_id
FROM launched;

CREATE UNIQUE INDEX _device_event_by_id ON _device_event (id);
