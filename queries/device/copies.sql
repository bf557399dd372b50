-- One row is a kind of copy or fill on a device, the longest in total first.
--
-- @needs transfers
-- @column device: The device's number.
-- @column name: Its direction and kind of memory.
-- @column calls: How many.
-- @column bytes: Their total size, where recorded.
-- @column total_ns: Their total length.
-- @column bytes_per_s: The bandwidth of those whose size was recorded.
SELECT
  device,
  name,
  count(*) AS calls,
  sum(bytes) AS bytes,
  sum(dur) AS total_ns,
  1e9 * sum(bytes) / sum(iif(bytes IS NULL, 0, dur)) AS bytes_per_s
FROM ml_transfer
GROUP BY device, name
ORDER BY total_ns DESC, device, name;
