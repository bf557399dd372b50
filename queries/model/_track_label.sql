-- A name for people, for each track but that of Kineto's span around the whole recording.
CREATE VIEW _track_label AS
SELECT
  track_id,
  thread_id,
  iif(
    on_device AND process_name NOT GLOB '*/device:*',
    'GPU ' || pid,
    coalesce(process_name, iif(on_device, 'GPU ' || pid, pid))
  ) || ' / ' || trim(coalesce(thread_name, tid)) AS label
FROM ml_track
WHERE coalesce(thread_name, tid) != 'PyTorch Profiler';
