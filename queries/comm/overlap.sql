-- How much communication is hidden behind compute?
-- One row is a device that communicates, with how much of that is hidden behind compute.
--
-- @needs kernels, collectives
-- @column device: The device's number.
-- @column comm_ns: A communication kernel runs on some stream.
-- @column overlapped_ns: A compute kernel runs as well.
-- @column exposed_ns: None does.
-- @column overlapped_share: The overlapped fraction.
SELECT
  device,
  sum(dur) AS comm_ns,
  sum(dur * compute) AS overlapped_ns,
  sum(dur * NOT compute) AS exposed_ns,
  1.0 * sum(dur * compute) / sum(dur) AS overlapped_share
FROM ml_device_time
WHERE comm
GROUP BY device
ORDER BY device;
