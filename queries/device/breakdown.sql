-- How busy is each device?
-- One row is a device, with its time from first start to last end in four parts that add up.
--
-- @needs kernels
-- @column device: The device's number.
-- @column total_ns: From its first event's start to its last one's end.
-- @column compute_ns: A compute kernel runs on some stream.
-- @column exposed_comm_ns: A communication kernel runs, and no compute kernel.
-- @column exposed_transfer_ns: A copy or fill runs, and no kernel.
-- @column idle_ns: Nothing runs.
SELECT
  device,
  sum(dur) AS total_ns,
  sum(dur * compute) AS compute_ns,
  sum(dur * (comm AND NOT compute)) AS exposed_comm_ns,
  sum(dur * (transfer AND NOT (compute OR comm))) AS exposed_transfer_ns,
  sum(dur * NOT (compute OR comm OR transfer)) AS idle_ns
FROM ml_device_time
GROUP BY device
ORDER BY device;
